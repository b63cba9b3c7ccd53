// Powers and roots.

// x cut to half the precision of its type, so that the product of two such is exact.
float leading_half_f32(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

double leading_half_f64(double x) {
    return packDouble2x32(unpackDouble2x32(x) & uvec2(0xf8000000u, 0xffffffffu));
}

// log_tail less z / 2, and with a term more, since pow magnifies its error. The polynomial approximates
// (2 atanh(s) / s - 2) / z - 1/2, where z = s^2, on [0, 0.0295], weighted by z.
float pow_log_tail_f32(float z) {
    return z * (0.166666656 + (z * 0.400003374 + (z * z) * (0.285371581 + z * 0.235851864)));
}

// As pow_log_tail_f32, with the same function, interval and weight.
double pow_log_tail_f64(double z) {
    double z2 = z * z;
    double p2 = 0.2857142856905643lf + z * 0.22222222651250637lf;
    double p4 = 0.1818177530774167lf + z * 0.15387106460923994lf;
    double p6 = 0.13249762684827307lf + z * 0.13254573700907463lf;
    return z * (0.1666666666666666lf + (z * 0.40000000000006336lf + z2 * (p2 + z2 * p4 + (z2 * z2) * p6)));
}

// log x, for a positive, finite x, as a leading half and the `low` part that it leaves.
real pow_log_T(real x, out real low) {
    real n;
    real m = log_reduce_T(x, n);
    precise real f = m - 1.0;
    real f_high = leading_half_T(f);
    // A short s has an exact square, and the addition rule of atanh gives what shortening it left out.
    real s = leading_half_T(f / (m + 1.0));
    precise real residual = ((f - 2.0 * s) - s * f_high) - s * (f - f_high);
    precise real left_out = 2.0 * residual / ((m + 1.0) - s * f) + n * ln2_low_T;
    // Most of 2 atanh s - 2s is s^3 / 2, and most of that is an exact product.
    precise real z = s * s;
    real z_high = leading_half_T(z);
    precise real exact = 0.5 * s * z_high;
    precise real tail = s * (0.5 * (z - z_high) + pow_log_tail_T(z)) + left_out;
    real high = leading_half_T((n * ln2_high_T + 2.0 * s) + (exact + tail));
    precise real rest = (((n * ln2_high_T - high) + 2.0 * s) + exact) + tail;
    low = rest;
    return high;
}

// e^(high + low), for a small `low` and a sum between exp_lowest and exp_highest. The error before the
// last rounding is under half an ULP, so that a result which the type can hold comes out exact.
real pow_exp_T(real high, real low) {
    int whole;
    real steps = exp_round_T((high + low) * log2_e_T, whole);
    precise real r_high = high - steps * ln2_high_T;
    precise real r_low = low - steps * ln2_low_T;
    precise real r = r_high + r_low;
    precise real linear = 1.0 + r;
    precise real lost = ((1.0 - linear) + r) + ((r_high - r) + r_low) * linear;
    precise real power = linear + (lost + exp_tail_T(r));
    return exp_scale_T(power, whole);
}

real pow_T(real x, real y) {
    real inf = inf_T(), nan = nan_T();
    real size = abs(x);
    real log_low;
    real log_high = pow_log_T(size, log_low);
    real y_high = leading_half_T(y);
    precise real power = pow_exp_T(y_high * log_high, (y - y_high) * log_high + y * log_low);

    // A rough logarithm of the result settles overflow, underflow, zeros, infinities and NaN.
    precise real rough = y * log_special_T(size, log_high + log_low);
    power = rough >= exp_lowest_T ? power : (rough < 0.0 ? 0.0 : nan);
    power = rough > exp_highest_T ? inf : power;
    power = size == 1.0 || y == 0.0 ? 1.0 : power;
    // The exponent of a huge or tiny x leaves its logarithm too few digits to give x back.
    power = y == 1.0 ? size : power;

    precise bool whole = floor(y) == y;
    precise bool odd = whole && floor(0.5 * y) != 0.5 * y;
    precise bool undefined = x < 0.0 && x > -inf && !whole;
    real with_sign = copysign_T(power, x);
    return undefined ? nan : (odd ? with_sign : power);
}

// log2 m for a reduced m. The polynomial approximates 2 atanh(s) / (s ln 2), in z = s^2, on [0, 0.0295],
// weighted by s.
float pow_log2_f32(float m) {
    float s = (m - 1.0) / (m + 1.0);
    float z = s * s;
    return s * 2.8853913 + (s * z) * (0.961469389 + z * 0.599021993);
}

double pow_log2_f64(double m) {
    double s = (m - 1.0) / (m + 1.0);
    return s * (2.0 + log_tail_f64(s * s)) * log2_e_f64;
}

// 2^r, to 2 ULP. The polynomial approximates (2^r - 1) / r on [-0.5, 0.5], weighted by r / 2^r.
float pow_exp2_f32(float r) {
    float r2 = r * r;
    float p1 = 0.240222421 + r * 0.0555073372;
    float p3 = 0.0096715131 + r * 0.0013264736;
    return (1.0 + r * 0.693146978) + r2 * (p1 + r2 * p3);
}

double pow_exp2_f64(double r) { return 1.0 + expm1_reduced_f64(r * ln2_f64); }

// x^y for a constant y that is finite and no integer. Every test of y folds away.
real pow_fraction_T(real x, real y) {
    // y magnifies the error of log2 m, which is kept in plain precision.
    if (abs(y) > 4.0) return pow_T(x, y);
    real n;
    real m = log_reduce_T(x, n);
    real y_high = leading_half_T(y);
    precise real high = y_high * n;
    precise real low = (y - y_high) * n + y * pow_log2_T(m);
    int whole;
    real steps = exp_round_T(high + low, whole);
    precise real r = (high - steps) + low;
    real power = pow_exp2_T(r);
    if (abs(y) < 0.8) {
        // A root this low is a normal number whatever x is.
        power *= two_to_T(whole);
    } else {
        int lowest = int(1.5 * exp_lowest_T), highest = int(1.5 * exp_highest_T);
        power = exp_scale_T(power, clamp(whole, lowest, highest));
    }

    real inf = inf_T(), nan = nan_T();
    precise bool ordinary = x > 0.0 && x < inf;
    precise real special = x == 0.0 ? (y > 0.0 ? 0.0 : inf) : (abs(x) == inf ? (y > 0.0 ? inf : 0.0) : nan);
    return ordinary ? power : special;
}

// One step of Halley's method towards the cube root of v, which triples the correct digits.
real cbrt_step_T(real root, real v) {
    precise real cube = (root * root) * root;
    precise real better = root - root * (cube - v) / (2.0 * cube + v);
    return better;
}

real cbrt_T(real x) {
    real n;
    real m = log_reduce_T(abs(x), n);
    // The half keeps the quotient clear of the integers, which the rounded third could cross.
    int third = int(floor((n + 0.5) * 0.333333333));
    real v = m * two_to_T(int(n) - 3 * third);
    // The polynomial approximates the cube root of v on [0.7, 5.7], to 1.6 %.
    real root = cbrt_step_T(0.678683517 + v * (0.337801934 - v * 0.026067849), v);
    // A short root has an exact square, which makes the last step exact for perfect cubes.
    root = cbrt_step_T(leading_half_T(root), v);
    root = copysign_T(root * two_to_T(third), x);
    bool finite = isfinite_T(x);
    return finite && x != 0.0 ? root : x;
}

// Sides above 2^this or below 2^-this are scaled by 2^(2 this), lest a square that counts leave the range.
const int hypot_safe_exponent_f32 = 48;
const int hypot_safe_exponent_f64 = 480;

real hypot_T(real x, real y) {
    real a = abs(x), b = abs(y), inf = inf_T();
    real up = two_to_T(2 * hypot_safe_exponent_T), down = two_to_T(-2 * hypot_safe_exponent_T);
    bool huge = a + b > two_to_T(hypot_safe_exponent_T), tiny = a + b < two_to_T(-hypot_safe_exponent_T);
    real scale = huge ? down : (tiny ? up : 1.0), unscale = huge ? up : (tiny ? down : 1.0);
    precise real u = a * scale, v = b * scale;
    // Each square is rounded by itself, so that the order of the sides doesn't matter.
    precise real u2 = u * u, v2 = v * v;
    precise real diagonal = sqrt_T(u2 + v2) * unscale;
    // An infinite side wins even over NaN.
    return a == inf || b == inf ? inf : diagonal;
}
