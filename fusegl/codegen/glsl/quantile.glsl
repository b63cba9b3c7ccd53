// The inverses of erf and of the normal distribution. As in Giles's method, both are smooth functions of
// w = -log(1 - x^2), which is known well even where x has rounded to 1.

// sqrt(pi) / 2, the slope of erfinv at 0.
const float erfinv_slope_f32 = 0.88622695;
const double erfinv_slope_f64 = 0.886226925452758lf;

// (erfinv(x) / x - erfinv_slope) / w, on [0, 6.25], weighted by w / (erfinv_slope + w / 4).
float erfinv_middle_f32(float w) {
    float w2 = w * w;
    float p = 0.0058972617 + w * 0.00054547953 - w2 * 7.77108e-6;
    p = p * w2 + (0.2320132 + w * 0.04726183);
    float q = 0.027853152 + w * 0.0030306792;
    q = q * w2 + (1.0 + w * 0.15390995);
    return p / q;
}

double erfinv_middle_f64(double w) {
    double w2 = w * w;
    double p = 7.124865104436382e-7lf + w * 2.1030062270942024e-8lf + w2 * 1.754427808808627e-10lf;
    p = p * w2 + (0.00016703457128033956lf + w * 1.1849010861788516e-5lf);
    p = p * w2 + (0.011330621683609692lf + w * 0.0012151017732017762lf);
    p = p * w2 + (0.23201366653465488lf + w * 0.03292403077067959lf);
    double q = 4.744458774757494e-6lf + w * 1.331528533182867e-7lf + w2 * 3.174367642151916e-9lf;
    q = q * w2 + (0.0009167852485583921lf + w * 4.857898068283988e-5lf);
    q = q * w2 + (0.05431455391406964lf + w * 0.004012579450287152lf);
    q = q * w2 + (1.0lf + w * 0.09212685205863183lf);
    return p / q;
}

// erfinv(x) - s, where s = sqrt(w), in v = s - 2.5, weighted by 1 / s. s is at most 10.2, or 27.3 for a double.
float erfinv_tail_f32(float v) {
    float v2 = v * v;
    float p = -0.08289385 - v * 0.0014418688 + v2 * 2.1897129e-5;
    p = p * v2 + (-0.16631043 - v * 0.21964964);
    float q = 0.52519506 + v * 0.056930814;
    q = q * v2 + (1.0 + v * 1.2762942);
    return p / q;
}

double erfinv_tail_f64(double v) {
    double v2 = v * v;
    double p = -1.668218470774309e-7lf - v * 9.490242063254168e-10lf - v2 * 2.2176511026779983e-13lf;
    p = p * v2 + (-9.462904075120091e-5lf - v * 7.052527889006717e-6lf);
    p = p * v2 + (-0.001794555682910372lf - v * 0.0004834311185299008lf);
    p = p * v2 + (-0.015710188482729138lf - v * 0.005863898524460919lf);
    p = p * v2 + (-0.07488209328024736lf - v * 0.03734710521597886lf);
    p = p * v2 + (-0.1841388688202389lf - v * 0.1261151686513438lf);
    p = p * v2 + (-0.16631044309285606lf - v * 0.17942256350462832lf);
    double q = 4.3545206773612984e-6lf + v * 7.372630757516419e-8lf + v2 * 2.9689238767839777e-10lf;
    q = q * v2 + (0.000744457305369271lf + v * 8.835151162054531e-5lf);
    q = q * v2 + (0.012704496311734334lf + v * 0.003465622756755032lf);
    q = q * v2 + (0.10520538920413264lf + v * 0.03885439397802408lf);
    q = q * v2 + (0.48221706043355933lf + v * 0.23459651767183665lf);
    q = q * v2 + (1.1449290589106815lf + v * 0.7577621256190569lf);
    q = q * v2 + (1.0lf + v * 1.0344005517069481lf);
    return p / q;
}

// erfinv of an x that isn't negative, given 1 - x^2.
real erfinv_from_T(real x, real complement) {
    real w = -log_T(complement), s = sqrt_T(w);
    precise real middle = x * (erfinv_slope_T + w * erfinv_middle_T(w));
    precise real tail = s + erfinv_tail_T(exp_at_most_T(s, 28.0) - 2.5);
    precise bool is_tail = w > 6.25;
    return is_tail ? tail : middle;
}

real erfinv_T(real x) {
    precise real complement = (1.0 - x) * (1.0 + x);
    real size = erfinv_from_T(abs(x), complement);
    precise bool below = x < 0.0;
    return below ? -size : size;
}

real ndtri_T(real p) {
    precise real x = 2.0 * p - 1.0, complement = (4.0 * p) * (1.0 - p);
    return copysign_T(erf_root_two_T * erfinv_from_T(abs(x), complement), x);
}
