// Logarithms. Each splits its argument as 2^n m with m in [sqrt(1/2), sqrt(2)), and takes
// log m = 2 atanh s, where s = (m - 1) / (m + 1) is at most 0.1716 in size.

// The m and n of a positive, finite x.
float log_reduce_f32(float x, out float n) {
    const int root_half = 0x3f3504f3;
    int bits = floatBitsToInt(x);
    // The bits of a subnormal, converted as an integer, give x 2^149.
    int normalised = floatBitsToInt(float(bits)) - (149 << 23);
    int offset = (bits < 0x00800000 ? normalised : bits) - root_half;
    n = float(offset >> 23);
    return intBitsToFloat((offset & 0x007fffff) + root_half);
}

double log_reduce_f64(double x, out double n) {
    const int root_half = 0x3fe6a09e;
    bool subnormal = x < 2.2250738585072014e-308lf;
    double normalised = x * two_to_f64(52);
    uvec2 bits = unpackDouble2x32(subnormal ? normalised : x);
    int offset = int(bits.y) - root_half;
    n = double((offset >> 20) - (subnormal ? 52 : 0));
    return packDouble2x32(uvec2(bits.x, uint((offset & 0x000fffff) + root_half)));
}

// 2 atanh(s) / s - 2, given z = s^2. The polynomial approximates that over z, on [0, 0.0295], weighted by z.
float log_tail_f32(float z) { return z * 0.666667771 + (z * z) * (0.399774428 + z * 0.298746147); }

// As log_tail_f32, with the same function, interval and weight.
double log_tail_f64(double z) {
    double z2 = z * z;
    double p1 = 0.39999999999406977lf + z * 0.2857142874426514lf;
    double p3 = 0.2222219836487953lf + z * 0.18183575916080907lf;
    double p5 = 0.15313735489623215lf + z * 0.14799279116781747lf;
    return z * 0.6666666666666735lf + z2 * (p1 + z2 * p3 + (z2 * z2) * p5);
}

// (m - 1) - log m. As 2s = (m - 1) - s (m - 1), the rounding of s touches only this small term.
real log_shortfall_T(real m) {
    precise real f = m - 1.0;
    real s = f / (m + 1.0);
    return s * (f - log_tail_T(s * s));
}

// A logarithm of x in any base, given its `value` should x be positive and finite.
real log_special_T(real x, real value) {
    real inf = inf_T(), nan = nan_T();
    precise bool ordinary = x > 0.0 && x < inf;
    precise real special = x == 0.0 ? -inf : (x < 0.0 ? nan : x);
    return ordinary ? value : special;
}

real log_T(real x) {
    real n;
    real m = log_reduce_T(x, n);
    precise real value = n * ln2_high_T + (((m - 1.0) + n * ln2_low_T) - log_shortfall_T(m));
    return log_special_T(x, value);
}

// What log2 e exceeds 1 by, which rounds more finely than log2 e does.
const float log2_e_excess_f32 = 0.442695041;
const double log2_e_excess_f64 = 0.4426950408889634lf;

real log2_T(real x) {
    real n;
    real m = log_reduce_T(x, n);
    precise real f = m - 1.0;
    precise real value = n + (f + (f * log2_e_excess_T - log_shortfall_T(m) * log2_e_T));
    return log_special_T(x, value);
}

// What log10 e falls short of 1/2 by.
const float log10_e_deficit_f32 = 0.0657055181;
const double log10_e_deficit_f64 = 0.06570551809674817lf;

// log10 2 in two parts, like ln 2.
const float log10_2_high_f32 = 0.301025390625;
const float log10_2_low_f32 = 4.60503898e-6;
const double log10_2_high_f64 = 0.301029995663157lf;
const double log10_2_low_f64 = 8.241712586023572e-13lf;

real log10_T(real x) {
    real n;
    real m = log_reduce_T(x, n);
    precise real f = m - 1.0;
    precise real rest = n * log10_2_low_T - f * log10_e_deficit_T;
    rest -= log_shortfall_T(m) * (0.5 - log10_e_deficit_T);
    precise real value = n * log10_2_high_T + (0.5 * f + rest);
    return log_special_T(x, value);
}

real log1p_T(real x) {
    precise real sum = 1.0 + x;
    // What the rounding of the sum took from its logarithm.
    precise real lost = (x - (sum - 1.0)) / sum;
    real n;
    real m = log_reduce_T(sum, n);
    precise real value = n * ln2_high_T + ((m - 1.0) + ((n * ln2_low_T + lost) - log_shortfall_T(m)));
    value = log_special_T(sum, value);
    return x == 0.0 ? x : value;
}

// The lesser of x and y minus the greater, and in `lost` what its rounding took, where that matters.
real logaddexp_gap_T(real x, real y, out real lost) {
    precise real high = mix(y, x, x > y), low = mix(x, y, x > y);
    precise real gap = low - high;
    precise real error = (low - gap) - high;
    lost = gap > 2.0 * exp_lowest_T ? error : 0.0;
    return gap;
}

real logaddexp_T(real x, real y) {
    real lost;
    real ratio = exp_bounded_T(logaddexp_gap_T(x, y, lost));
    precise real excess = log1p_T(ratio + ratio * lost);
    // Equal infinities have no gap.
    return (x > y ? x : y) + (x == y ? ln2_T : excess);
}

const float log2_e_less_one_f32 = 0.442695041;
const double log2_e_less_one_f64 = 0.44269504088896341lf;

real logaddexp2_T(real x, real y) {
    real lost;
    real ratio = exp2_T(logaddexp_gap_T(x, y, lost));
    precise real excess = log1p_T(ratio);
    // excess log2(e) goes in as two terms, so that little is rounded before the sum can cancel.
    precise real rest = excess * log2_e_less_one_T + lost * ratio / (1.0 + ratio);
    precise real sum = ((x > y ? x : y) + excess) + rest;
    return x == y ? x + 1.0 : sum;
}
