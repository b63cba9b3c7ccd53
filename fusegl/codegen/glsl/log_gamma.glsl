// The logarithm of the gamma function, and its derivative. Both are first found at 1 + t, where t = x - 1 for
// an x above 1 and |x| otherwise: below 8 with their zeros as factors, and from there on by Stirling's series.

// 1 over Euler's constant.
const float gammaln_start_f32 = 1.7324547;
const double gammaln_start_f64 = 1.7324547146006335lf;

// log Gamma(1 + t) = t (t - 1) / (gammaln_start + t R). This is R, on [0, 8], weighted by t / (1.7 + t / 2).
float gammaln_near_f32(float t) {
    float t2 = t * t;
    float p = 0.26537326 + t * 0.021547237 + t2 * 0.00027471167;
    p = p * t2 + (0.73609674 + t * 0.85856444);
    float q = 0.53638977 + t * 0.060823005 + t2 * 0.0013124276;
    q = q * t2 + (1.0 + t * 1.3752494);
    return p / q;
}

double gammaln_near_f64(double t) {
    double t2 = t * t;
    double p = 4.619805535953703e-6lf + t * 1.3706509719814365e-8lf;
    p = p * t2 + (0.007898973694851933lf + t * 0.00031750119903854084lf);
    p = p * t2 + (0.51414526634096lf + t * 0.08931193263073066lf);
    p = p * t2 + (2.6478254466252396lf + t * 1.5894450489079985lf);
    p = p * t2 + (0.736097295162079lf + t * 2.224730712348961lf);
    double q = 1.8831841901050495e-5lf + t * 8.344674294898433e-8lf;
    q = q * t2 + (0.020383230069180615lf + t * 0.0009987404777365846lf);
    q = q * t2 + (0.9904416582444042lf + t * 0.19638908001653033lf);
    q = q * t2 + (4.160610675954493lf + t * 2.7412169147577736lf);
    q = q * t2 + (1.0lf + t * 3.2312208459964884lf);
    return p / q;
}

// As gamma_binet, but in z = u^2, on [0, 1/64].
float gammaln_far_f32(float z) { return 0.083333276 - z * 0.0027624725; }

double gammaln_far_f64(double z) {
    double z2 = z * z;
    double p = 0.0007936431113546343lf - z * 0.0005940957159801115lf + z2 * 0.0007663487829988655lf;
    return p * z2 + (0.08333333333331693lf - z * 0.002777777756578558lf);
}

real gammaln_T(real x) {
    real a = abs(x), u = 1.0 / a;
    precise bool negative = x < 0.0, above_one = x > 1.0, is_near = a < 8.0;
    precise real t = above_one ? a - 1.0 : a, shift = above_one ? -0.5 : 0.5;
    precise real near = t * (t - 1.0) / (gammaln_start_T + t * gammaln_near_T(t));
    precise real rest = (normal_log_norm_high_T + shift) + (normal_log_norm_low_T + u * gammaln_far_T(u * u));
    precise real far = (a + shift) * (log_T(a) - 1.0) + rest;
    real shifted = is_near ? near : far;

    real divisor = negative ? abs(gamma_sine_T(x)) : a;
    precise real lowered = (negative ? -shifted : shifted) - log_T(divisor);
    real value = is_negative_integer_T(x) ? inf_T() : lowered;
    value = above_one ? shifted : value;
    return isinf(x) ? x : value;
}

// The t for which digamma(1 + t) is zero, in two parts.
const float digamma_root_high_f32 = 0.46163213;
const float digamma_root_low_f32 = 1.243815e-8;
const double digamma_root_high_f64 = 0.46163214496836236lf;
const double digamma_root_low_f64 = -1.5522348162858677e-17lf;

// That over Euler's constant.
const float digamma_start_f32 = 0.79975677;
const double digamma_start_f64 = 0.7997567859616425lf;

// digamma(1 + t) = (t - root) / (digamma_start + t R). This is R, on [0, 8], weighted by t / (0.8 + t / 2.8).
float digamma_near_f32(float t) {
    float t2 = t * t;
    float p = 0.1245645 + t * 0.008501746 + t2 * 9.6970616e-5;
    p = p * t2 + (0.54667115 + t * 0.50206214);
    float q = 0.3477315 + t * 0.031859327 + t2 * 0.0005657175;
    q = q * t2 + (1.0 + t * 1.1152453);
    return p / q;
}

double digamma_near_f64(double t) {
    double t2 = t * t;
    double p = 4.665000774868258e-5lf + t * 5.826030068224912e-7lf + t2 * 1.5339071850742197e-9lf;
    p = p * t2 + (0.019016913222465896lf + t * 0.0013872454574885926lf);
    p = p * t2 + (0.474159331733264lf + t * 0.13206878195164864lf);
    p = p * t2 + (0.5466712038648155lf + t * 0.8275063140991197lf);
    double q = 0.0001919699004473251lf + t * 2.983547813457421e-6lf + t2 * 1.1017509580894478e-8lf;
    q = q * t2 + (0.0570063461519042lf + t * 0.004809891708639824lf);
    q = q * t2 + (1.1044075224548624lf + t * 0.3475317169343919lf);
    q = q * t2 + (1.0lf + t * 1.7105672818017392lf);
    return p / q;
}

// (log a - 1 / (2 a) - digamma(a)) / z, where z = 1 / a^2, on [0, 1/64], weighted by z.
float digamma_far_f32(float z) { return 0.083332926 - z * 0.008248597; }

double digamma_far_f64(double z) {
    double z2 = z * z;
    double p = 0.0074995306290153935lf - z * 0.01727067749248281lf;
    p = p * z2 + (0.003968250006364002lf - z * 0.004165897917215088lf);
    return p * z2 + (0.08333333333332583lf - z * 0.008333333323899518lf);
}

// pi r cot(pi r) = (1 - 4 z) (1 + z R), where z = r^2. This is R, on [0, 1/4], weighted by z.
float digamma_cotangent_f32(float z) {
    float z2 = z * z;
    float p = 0.7101314 - z * 0.033219166 - z2 * 0.006254977;
    float q = 1.0 - z * 0.99857074;
    return p / q;
}

double digamma_cotangent_f64(double z) {
    double z2 = z * z;
    double p = 0.02061242024682817lf - z * 2.002477723041529e-5lf;
    p = p * z2 + (0.7101318663035506lf - z * 0.2755825772131908lf);
    double q = 0.3623938492271175lf - z * 0.022553139413241247lf;
    q = q * z2 + (1.0lf - z * 1.3398406974150148lf);
    return p / q;
}

real digamma_T(real x) {
    real a = abs(x), u = 1.0 / a;
    precise bool negative = x < 0.0, from_one = x >= 1.0, is_near = a < 8.0;
    precise real t = from_one ? a - 1.0 : a, shift = from_one ? -0.5 : 0.5;
    precise real from_root = (t - digamma_root_high_T) - digamma_root_low_T;
    precise real near = from_root / (digamma_start_T + t * digamma_near_T(t));
    precise real far = log_T(a) + u * (shift - u * digamma_far_T(u * u));
    real shifted = is_near ? near : far;

    // The poles are pi cot(pi x) below zero, and 1 / x above.
    precise real r = x - roundEven(x), z = r * r;
    precise real cotangent = ((1.0 - 2.0 * r) * (1.0 + 2.0 * r)) * (1.0 + z * digamma_cotangent_T(z));
    precise real lowered = shifted - divide_T(negative ? cotangent : 1.0, negative ? r : x);
    real value = is_negative_integer_T(x) ? nan_T() : lowered;
    return from_one ? shifted : value;
}
