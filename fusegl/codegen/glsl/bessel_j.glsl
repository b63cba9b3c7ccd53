// The Bessel functions of the first kind. For an a = |x| below 2 they are series in z = a^2. From there on
// J_n(a) = M cos(a - (2 n + 1) pi / 4 + P), with a modulus M and a phase P that are smooth in v = 1 / a^2.

// (J0(a) - 1 + z / 4) / z^2, on [0, 4], weighted by z^2.
float j0_series_f32(float z) {
    float z2 = z * z;
    float p = 6.762855e-6 - z * 6.2890415e-8;
    return p * z2 + (0.015624983 - z * 0.0004339976);
}

double j0_series_f64(double z) {
    double z2 = z * z;
    double p = 9.374930060925157e-15lf - z * 2.7602332962775337e-17lf;
    p = p * z2 + (4.709501506667581e-10lf - z * 2.4027586042339653e-12lf);
    p = p * z2 + (6.781684027589445e-6lf - z * 6.78168400729804e-8lf);
    return p * z2 + (0.015624999999999983lf - z * 0.0004340277777776879lf);
}

// (J1(a) / a - 1/2) / z, on [0, 4], weighted by z.
float j1_series_f32(float z) {
    float z2 = z * z;
    float p = -5.425018e-5 + z * 6.7650535e-7 - z2 * 5.2678484e-9;
    return p * z2 + (-0.0625 + z * 0.0026041637);
}

double j1_series_f64(double z) {
    double z2 = z * z;
    double p = -1.4998936801915515e-13lf + z * 4.96180802946846e-16lf;
    p = p * z2 + (-5.651401646972169e-9lf + z * 3.3638565677166825e-11lf);
    p = p * z2 + (-5.425347222050521e-5lf + z * 6.78168400474812e-7lf);
    return p * z2 + (-0.062499999999999924lf + z * 0.0026041666666660477lf);
}

// sqrt(2 / pi).
const float bessel_j_limit_f32 = 0.7978846;
const double bessel_j_limit_f64 = 0.7978845608028654lf;

// (M sqrt(a) - bessel_j_limit) / v, on [0, 1/4], weighted by v.
float j0_modulus_f32(float v) {
    float v2 = v * v;
    float p = -0.52788955 + v * 0.12636994;
    p = p * v2 + (-0.04986521 - v * 0.53280985);
    float q = 1.0 + v * 12.332064 + v2 * 22.873522;
    return p / q;
}

double j0_modulus_f64(double v) {
    double v2 = v * v;
    double p = -550253.707485483lf - v * 276052.6185279952lf - v2 * 12586.054935496144lf;
    p = p * v2 + (-74585.4762919714lf - v * 322633.54130803805lf);
    p = p * v2 + (-357.80091073475427lf - v * 7642.64846942784lf);
    p = p * v2 + (-0.049867785049971226lf - v * 7.248170675134387lf);
    double q = 17851941.12003879lf + v * 14151709.408513976lf + v2 * 2789218.3089040346lf;
    q = q * v2 + (1715554.114824534lf + v * 8373043.100449333lf);
    q = q * v2 + (7409.780882466605lf + v * 164347.44549071896lf);
    q = q * v2 + (1.0lf + v * 147.004006419746lf);
    return p / q;
}

// P a, on [0, 1/4], weighted by 1 / a.
float j0_phase_f32(float v) {
    float v2 = v * v;
    float p = -1.41933 + v * 0.14351751;
    p = p * v2 + (-0.12499954 - v * 1.2306089);
    float q = 1.0 + v * 10.3648405 + v2 * 15.138656;
    return p / q;
}

double j0_phase_f64(double v) {
    double v2 = v * v;
    double p = -453079.990362761lf + v * 13060.01914630017lf;
    p = p * v2 + (-3289844.3042182974lf - v * 2679361.0589340525lf);
    p = p * v2 + (-276173.34898959834lf - v * 1448225.6176430956lf);
    p = p * v2 + (-1039.6551135618192lf - v * 24645.31537417563lf);
    p = p * v2 + (-0.12499999999999746lf - v * 19.409555186706438lf);
    double q = 30573176.137458526lf + v * 28863248.2257804lf + v2 * 7300728.658518787lf;
    q = q * v2 + (2302000.400827221lf + v * 12532348.761627108lf);
    q = q * v2 + (8396.708760064765lf + v * 201287.70940922483lf);
    q = q * v2 + (1.0lf + v * 155.79727482690234lf);
    return p / q;
}

// The same two for J1.
float j1_modulus_f32(float v) {
    float v2 = v * v;
    float p = 1.5117202 - v * 0.27231702;
    p = p * v2 + (0.14959931 + v * 1.5037344);
    float q = 1.0 + v * 11.0784 + v2 * 17.496824;
    return p / q;
}

double j1_modulus_f64(double v) {
    double v2 = v * v;
    double p = 413190.69968915766lf - v * 21853.859006951643lf;
    p = p * v2 + (4310874.838780995lf + v * 3312917.5071249674lf);
    p = p * v2 + (361742.75109758973lf + v * 1915431.0657710813lf);
    p = p * v2 + (1306.693655011512lf + v * 31687.41445974355lf);
    p = p * v2 + (0.14960335515045448lf + v * 23.808088200272767lf);
    double q = 37989024.01526003lf + v * 38239864.25505176lf + v2 * 10674651.650077045lf;
    q = q * v2 + (2612933.412377249lf + v * 14824299.942329431lf);
    q = q * v2 + (8895.270495470246lf + v * 220336.11525735518lf);
    q = q * v2 + (1.0lf + v * 160.17265545916lf);
    return p / q;
}

float j1_phase_f32(float v) {
    float v2 = v * v;
    float p = 2.8566642 - v * 0.32166362;
    p = p * v2 + (0.3749992 + v * 3.2080834);
    float q = 1.0 + v * 8.991915 + v2 * 10.594965;
    return p / q;
}

double j1_phase_f64(double v) {
    double v2 = v * v;
    double p = 672984.48189291lf - v * 23294.38907824599lf;
    p = p * v2 + (6940233.426289738lf + v * 5016248.418364591lf);
    p = p * v2 + (682569.6911544928lf + v * 3334761.123715442lf);
    p = p * v2 + (2870.1761703661628lf + v * 64648.866332312624lf);
    p = p * v2 + (0.3749999999999961lf + v * 56.01381621739352lf);
    double q = 21517492.0666825lf + v * 18491250.801333815lf + v2 * 4270782.563770637lf;
    q = q * v2 + (1890255.7550729762lf + v * 9584261.886144588lf);
    q = q * v2 + (7718.354917026776lf + v * 175631.906375892lf);
    q = q * v2 + (1.0lf + v * 149.80767657967547lf);
    return p / q;
}

// pi / 4 in two parts.
const float eighth_turn_high_f32 = 0.7853982;
const float eighth_turn_low_f32 = -2.1855694e-8;
const double eighth_turn_high_f64 = 0.7853981633974483lf;
const double eighth_turn_low_f64 = 3.061616997868383e-17lf;

// M sin(a + phase + pi / 4 + quarters pi / 2), given M sqrt(a). The angle a is reduced first, as a sum would
// round away the phase of a large one.
real bessel_wave_T(real a, real modulus, real phase, int quarters) {
    real r, tail;
    quarters += reduce_angle_T(a, r, tail);
    precise bool turns = r + phase > 0.0;
    real side = turns ? -1.0 : 1.0;
    precise real rest = (r + side * eighth_turn_high_T) + (phase + (tail + side * eighth_turn_low_T));
    precise real value = modulus * turned_sine_T(rest, quarters + int(turns)) / sqrt_T(a);
    return value;
}

real j0_T(real x) {
    real a = abs(x), u = 1.0 / a, z = a * a, v = u * u;
    precise real near = (1.0 - 0.25 * z) + (z * z) * j0_series_T(z);
    real far = bessel_wave_T(a, bessel_j_limit_T + v * j0_modulus_T(v), u * j0_phase_T(v), 0);
    precise bool is_near = a < 2.0;
    return is_near ? near : far;
}

real j1_T(real x) {
    real a = abs(x), u = 1.0 / a, z = a * a, v = u * u;
    precise real near = a * (0.5 + z * j1_series_T(z));
    real far = bessel_wave_T(a, bessel_j_limit_T + v * j1_modulus_T(v), u * j1_phase_T(v), -1);
    precise bool is_near = a < 2.0;
    real value = is_near ? near : far;
    return signbit_T(x) ? -value : value;
}
