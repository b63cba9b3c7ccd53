// The normal distribution and the error function.

// The standard normal distribution has the tail Phi(-a) = phi(a) / (a + D), where D falls smoothly from
// sqrt(2 / pi) to 0. This is D - sqrt(2 / pi), given w = a / (a + 3). The polynomial approximates that
// over w, in v = w - 1/2, on [-0.5, 0.34], weighted by w / (a + 0.8).
float normal_drop_f32(float w) {
    float v = w - 0.5, v2 = v * v;
    float p2 = 0.413488092 - v * 0.377209488;
    float p4 = -0.370568932 + v * 0.420194948;
    float p6 = 0.45385744 - v * 0.365875137 - v2 * 0.484571934;
    return w * (-1.02957182 + (v * 0.365720147 + v2 * (p2 + v2 * (p4 + v2 * p6))));
}

// As normal_drop_f32, on [-0.5, 0.43].
double normal_drop_f64(double w) {
    double v = w - 0.5, v2 = v * v;
    double p = 0.6424257585064742lf;
    p = p * v2 + (-1.0597780190086072lf + v * 0.772003534326051lf);
    p = p * v2 + (0.42508370567535037lf - v * 1.9575312808722256lf);
    p = p * v2 + (0.7291933626914123lf + v * 2.474235617951201lf);
    p = p * v2 + (-1.5409183652572485lf - v * 2.0247922687855517lf);
    p = p * v2 + (1.7148228457882764lf + v * 1.1003231025445903lf);
    p = p * v2 + (-1.446744164529403lf - v * 0.25842750199007086lf);
    p = p * v2 + (1.0408341215790637lf - v * 0.2538123261261185lf);
    p = p * v2 + (-0.6926407182334736lf + v * 0.4587906571017655lf);
    p = p * v2 + (0.469092061217517lf - v * 0.4803083862610887lf);
    p = p * v2 + (-0.3709521771042506lf + v * 0.43039656438880275lf);
    p = p * v2 + (0.4134896406619021lf - v * 0.3775487929413976lf);
    return w * (-1.0295718117448578lf + (v * 0.3657231406432817lf + v2 * p));
}

// From here on even a Phi(-a) rounds to zero.
const float normal_highest_f32 = 15.0;
const double normal_highest_f64 = 39.0lf;

// sqrt(2 / pi) in two parts. The high one is so short that taking it from a sum is exact.
const float normal_start_high_f32 = 0.797882080078125;
const float normal_start_low_f32 = 2.48072474e-6;
const double normal_start_high_f64 = 0.7978845608022311lf;
const double normal_start_low_f64 = 6.342205674243064e-13lf;

// ln sqrt(2 pi) in two parts, like ln 2.
const float normal_log_norm_high_f32 = 0.918914794921875;
const float normal_log_norm_low_f32 = 2.37382828e-5;
const double normal_log_norm_high_f64 = 0.9189385332038lf;
const double normal_log_norm_low_f64 = 8.727075367162549e-13lf;

// The r and n of e^(high + low) sqrt(2 pi), for a small `low`. The exponent would magnify a rounding of the sum.
real normal_reduce_T(real high, real low, out int n) {
    precise real rest = low + normal_log_norm_low_T;
    real steps = exp_round_T((high + rest + normal_log_norm_high_T) * log2_e_T, n);
    precise real r = (high + (normal_log_norm_high_T - steps * ln2_high_T)) + (rest - steps * ln2_low_T);
    return r;
}

// factor Phi(-a), for an a from 0 to normal_highest, given a^2 / 2 as high + low.
real normal_tail_from_T(real a, real high, real low, real factor) {
    int whole;
    real r = normal_reduce_T(high, low, whole);  // of 1 / phi(a)
    // a + D in two parts as well, so that (a + D) e^r is rounded only once at full size.
    precise real sum = a + normal_start_high_T;
    precise real lost = (a - (sum - normal_start_high_T)) + normal_start_low_T;
    precise real rest = lost + normal_drop_T(a / (a + 3.0));
    precise real divisor = sum + (rest + (sum + rest) * expm1_reduced_T(r));
    return exp_scale_T(divide_T(factor, divisor), -whole);
}

real normal_tail_times_T(real a, real factor) {
    real a_high = leading_half_T(a);
    precise real high = 0.5 * a_high * a_high;
    precise real low = 0.5 * (a - a_high) * (a + a_high);
    return normal_tail_from_T(a, high, low, factor);
}

real ndtr_T(real x) {
    precise bool below = x < 0.0;
    // Above 9 the result is 1, and stopping there spares a CPU its slow subnormal arithmetic.
    real tail = normal_tail_times_T(exp_at_most_T(abs(x), below ? normal_highest_T : 9.0), 1.0);
    precise real rest = 1.0 - tail;
    return below ? tail : rest;
}

// Below 0 it is -a^2 / 2 - ln sqrt(2 pi) - log(a + D). Past its interval D errs by less than a^2 shows.
real log_ndtr_T(real x) {
    precise bool below = x < 0.0;
    real a = exp_at_most_T(abs(x), below ? 1e10 : normal_highest_T);
    real tail = normal_tail_times_T(a, 1.0);
    precise real excess = (a + (normal_start_high_T - 1.0)) + (normal_start_low_T + normal_drop_T(a / (a + 3.0)));
    real logarithm = log1p_T(below ? excess : -tail);
    precise real size = (0.5 * x) * x + (normal_log_norm_high_T + (normal_log_norm_low_T + logarithm));
    return below ? -size : logarithm;
}

// erf(x) / x - 1, given z = x^2. The polynomial approximates that on [0, 1].
float erf_excess_f32(float z) {
    float z2 = z * z;
    float p2 = 0.112836002 - z * 0.0268544447;
    float p4 = 0.00518953551 - z * 0.000802084279 + z2 * 7.88912465e-5;
    return 0.128379166 + (z2 * (p2 + z2 * p4) - z * 0.376126271);
}

// As erf_excess_f32, with the same function and interval.
double erf_excess_f64(double z) {
    double z2 = z * z;
    double p = 1.3722972092276468e-8lf - z * 7.801183504671499e-10lf;
    p = p * z2 + (1.6447517452500434e-6lf - z * 1.620917459678157e-7lf);
    p = p * z2 + (0.00012055295318956866lf - z * 1.4924744639927952e-5lf);
    p = p * z2 + (0.005223977607421803lf - z * 0.0008548325989632527lf);
    p = p * z2 + (0.11283791670945251lf - z * 0.02686617064327597lf);
    return 0.12837916709551256lf + (z2 * p - z * 0.3761263890318355lf);
}

const float erf_root_two_f32 = 1.41421356;
const double erf_root_two_f64 = 1.4142135623730951lf;

real erf_T(real x) {
    real a = abs(x);
    precise real near = a + a * erf_excess_T(a * a);
    // erf is 1 from 6 on, and stopping there spares a CPU its slow subnormal arithmetic.
    precise real far = 1.0 - normal_tail_times_T(exp_at_most_T(a, 6.0) * erf_root_two_T, 2.0);
    return copysign_T(a < 1.0 ? near : far, x);
}

real erfc_T(real x) {
    precise bool below = x < 0.0;
    real a = exp_at_most_T(abs(x), below ? 6.0 : normal_highest_T / erf_root_two_T);
    real a_high = leading_half_T(a);
    precise real high = a_high * a_high, low = (a - a_high) * (a + a_high);
    real tail = normal_tail_from_T(a * erf_root_two_T, high, low, 2.0);
    precise real rest = 2.0 - tail;
    return below ? rest : tail;
}
