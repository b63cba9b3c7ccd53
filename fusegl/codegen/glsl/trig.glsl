// Sine, cosine and tangent. The polynomials are minimax fits for the relative error of the function.

// sin(r + quarters * pi/2), for |r| <= 0.787. One polynomial in z = r^2 serves as both (cos(r) - 1) / z and
// (sin(r) / r - 1) / z, since choosing coefficients is cheaper than evaluating two.
float turned_sine_f32(float r, int quarters) {
    bool odd = quarters << 31 < 0;  // a CPU selects by the sign bit
    vec3 c = odd ? vec3(-0.49999884, 0.041655708, -0.0013590859)
                 : vec3(-0.16666654, 0.008332106, -0.00019507883);
    float z = r * r;
    precise float y = (odd ? 1.0 : r) * (1.0 + z * (c.x + z * (c.y + z * c.z)));
    return intBitsToFloat(floatBitsToInt(y) ^ ((quarters & 2) << 30));
}

// (sin(r) / r - 1) / z, where z = r^2 and |r| <= 0.787. Estrin's scheme is for recurrences, which wait for it.
double sin_series_f64(double z) {
    double w = z * z;
    double low = 0.00833333333332184lf * z - 0.1666666666666663lf;
    double middle = 2.75573135385054e-6lf * z - 0.00019841269829358514lf;
    double high = 1.5895433163714282e-10lf * z - 2.5050734387407216e-8lf;
    return low + (middle * w + high * (w * w));
}

// (cos(r) - 1) / z, where z = r^2 and |r| <= 0.787.
double cos_series_f64(double z) {
    double w = z * z;
    double low = 0.04166666666666659lf * z - 0.5lf;
    double middle = 2.4801587288295383e-5lf * z - 0.0013888888888872186lf;
    double high = 2.087567808377374e-9lf * z - 2.75573140151178e-7lf;
    return low + (middle * w + (high - 1.1357336646592945e-11lf * w) * (w * w));
}

double turned_sine_f64(double r, int quarters) {
    bool odd = (quarters & 1) != 0;
    double z = r * r;
    double sine = sin_series_f64(z), cosine = cos_series_f64(z);
    double factor = odd ? 1.0lf : r;  // it takes the sign while the series are still being summed
    precise double y = ((quarters & 2) != 0 ? -factor : factor) * (1.0lf + z * (odd ? cosine : sine));
    return y;
}

real sin_T(real x) {
    real r, tail;
    int quarters = reduce_angle_T(x, r, tail);
    return turned_sine_T(r, quarters);
}

real cos_T(real x) {
    real r, tail;
    int quarters = reduce_angle_T(x, r, tail);
    return turned_sine_T(r, quarters + 1);
}

// (tan(r) / r - 1) / z, where z = r^2 and |r| <= 0.787.
float tan_series_f32(float z) {
    float p = 0.0094252005;
    p = p * z + 0.003054338;
    p = p * z + 0.024469819;
    p = p * z + 0.053400576;
    p = p * z + 0.13338922;
    return p * z + 0.33333153;
}

// (tan(r) / r - 1) / z, where z = r^2 and |r| <= 0.787.
double tan_series_f64(double z) {
    double p = 2.10490157895124e-5lf;
    p = p * z - 4.564753199575929e-5lf;
    p = p * z + 9.087790073079527e-5lf;
    p = p * z - 2.793454645144112e-5lf;
    p = p * z + 0.000137622207660928lf;
    p = p * z + 0.00022184821065968988lf;
    p = p * z + 0.0005952448281489232lf;
    p = p * z + 0.0014547152015592106lf;
    p = p * z + 0.003592296113560602lf;
    p = p * z + 0.008863218385069722lf;
    p = p * z + 0.021869489664258987lf;
    p = p * z + 0.05396825392436631lf;
    p = p * z + 0.13333333333419425lf;
    return p * z + 0.33333333333332743lf;
}

// The tangent magnifies an error in r, so the tail is added too, times the slope, which is about 1 + z.
real tan_T(real x) {
    real r, tail;
    int quarters = reduce_angle_T(x, r, tail);
    real z = r * r;
    precise real sum = r + (r * z * tan_series_T(z) + tail * (1.0 + z));
    real tangent = copysign_T(sum, r);
    real turned = divide_T(-1.0, tangent);
    return (quarters & 1) != 0 ? turned : tangent;
}
