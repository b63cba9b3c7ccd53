// The modified Bessel functions. For an a = |x| below 8 they are series in z = a^2. From there on they are
// e^a / sqrt(a) times a polynomial in u = 1 / a.

// (I0(a) - 1) / z, on [0, 64], weighted by z / I0(a).
float i0_series_f32(float z) {
    float z2 = z * z;
    float p = 2.6293e-12 + z * 5.861765e-15 + z2 * 5.698193e-17;
    p = p * z2 + (6.799614e-8 + z * 4.6262671e-10);
    p = p * z2 + (0.00043404216 + z * 6.779477e-6);
    return p * z2 + (0.25000003 + z * 0.015624958);
}

double i0_series_f64(double z) {
    double z2 = z * z;
    double p = 3.9328473923020507e-28lf + z * 4.20270208349374e-31lf + z2 * 8.55921743820586e-34lf;
    p = p * z2 + (1.4967722785942897e-22lf + z * 2.590256712662009e-25lf);
    p = p * z2 + (2.896908775104946e-17lf + z * 7.242077579864305e-20lf);
    p = p * z2 + (2.4028075670929867e-12lf + z * 9.385965837387626e-15lf);
    p = p * z2 + (6.781684027909683e-8lf + z * 4.709502795207053e-10lf);
    p = p * z2 + (0.0004340277777777929lf + z * 6.78168402777188e-6lf);
    return p * z2 + (0.25lf + z * 0.015624999999999981lf);
}

// (I1(a) / a - 1/2) / z, on [0, 64], weighted by z a / I1(a).
float i1_series_f32(float z) {
    float z2 = z * z;
    float p = 1.6151873e-13 + z * 3.5283573e-16 + z2 * 2.7415547e-18;
    p = p * z2 + (5.6615717e-9 + z * 3.3198437e-11);
    p = p * z2 + (5.4254455e-5 + z * 6.780323e-7);
    return p * z2 + (0.0625 + z * 0.0026041633);
}

double i1_series_f64(double z) {
    double z2 = z * z;
    double p = 1.1697257396028872e-29lf + z * 2.5864208513410935e-32lf;
    p = p * z2 + (6.215519839403468e-24lf + z * 1.0236994405890542e-26lf);
    p = p * z2 + (1.4484129614584748e-18lf + z * 3.292964487399926e-21lf);
    p = p * z2 + (1.5017545240620216e-13lf + z * 5.214436441382571e-16lf);
    p = p * z2 + (5.651403354280275e-9lf + z * 3.363930594629435e-11lf);
    p = p * z2 + (5.425347222218373e-5lf + z * 6.781684027898943e-7lf);
    return p * z2 + (0.062499999999999965lf + z * 0.0026041666666667264lf);
}

// 1 / sqrt(2 pi).
const float bessel_i_limit_f32 = 0.3989423;
const double bessel_i_limit_f64 = 0.3989422804014327lf;

// (sqrt(a) e^-a I0(a) - bessel_i_limit) / u, on [0, 1/8], weighted by u.
float i0_expansion_f32(float u) {
    float u2 = u * u;
    float p = 0.03333691 - u * 0.010310153 + u2 * 0.37778294;
    return p * u2 + (0.049869027 + u * 0.027923638);
}

double i0_expansion_f64(double u) {
    double u2 = u * u;
    double p = -3.7384059213912584e16lf + u * 2.774195593403361e16lf;
    p = p * u2 + (-8857714472781923.0lf + u * 2.325730467792342e16lf);
    p = p * u2 + (-437115872886267.56lf + u * 2309770286444511.0lf);
    p = p * u2 + (-6769312113725.32lf + u * 62118534899600.15lf);
    p = p * u2 + (-37904162122.60415lf + u * 572885340410.5682lf);
    p = p * u2 + (-79449000.91685908lf + u * 1963974517.3801253lf);
    p = p * u2 + (-59501.723939485484lf + u * 2488909.312898399lf);
    p = p * u2 + (-12.909615741420435lf + u * 1063.696971704379lf);
    p = p * u2 + (0.09001178635538379lf + u * 0.34571023221098857lf);
    p = p * u2 + (0.029219410965838726lf + u * 0.044743152890781956lf);
    return p * u2 + (0.04986778505020976lf + u * 0.028050629063107953lf);
}

// The same for I1.
float i1_expansion_f32(float u) {
    float u2 = u * u;
    float p = -0.045572888 + u * 0.005006776 - u2 * 0.43868843;
    return p * u2 + (-0.14960475 - u * 0.04660735);
}

double i1_expansion_f64(double u) {
    double u2 = u * u;
    double p = 3.925981021915972e16lf - u * 2.9067960536766944e16lf;
    p = p * u2 + (9351662657515270.0lf - u * 2.4485636424866856e16lf);
    p = p * u2 + (464590294388051.1lf - u * 2446243519813040.5lf);
    p = p * u2 + (7257887441416.721lf - u * 66291168620498.81lf);
    p = p * u2 + (41127804292.69501lf - u * 617597310107.4834lf);
    p = p * u2 + (87722791.7118395lf - u * 2147710721.632973lf);
    p = p * u2 + (67588.70356106012lf - u * 2781924.706453801lf);
    p = p * u2 + (15.54447838604603lf - u * 1235.6115583451074lf);
    p = p * u2 + (-0.1098840535867505lf - u * 0.419241562402684lf);
    p = p * u2 + (-0.04090716862776501lf - u * 0.057528047859516894lf);
    return p * u2 + (-0.14960335515056472lf - u * 0.04675104846380962lf);
}

real i0_near_T(real a) {
    precise real z = a * a, value = 1.0 + z * i0_series_T(z);
    return value;
}

real i1_near_T(real a) {
    precise real z = a * a, value = a * (0.5 + z * i1_series_T(z));
    return value;
}

// These two are scaled by e^-a.
real i0_far_T(real a) {
    precise real u = 1.0 / a, value = (bessel_i_limit_T + u * i0_expansion_T(u)) / sqrt_T(a);
    return value;
}

real i1_far_T(real a) {
    precise real u = 1.0 / a, value = (bessel_i_limit_T + u * i1_expansion_T(u)) / sqrt_T(a);
    return value;
}

// Above this the result overflows. SciPy's does so as soon as the double e^a does, and is NaN at infinity.
const float bessel_i_highest_f32 = 92.0;
const double bessel_i_highest_f64 = 709.782712893384lf;

real bessel_i_T(real a, real near, real far) {
    int n;
    real r = exp_reduce_T(a, n);
    precise real mantissa = far + far * expm1_reduced_T(r);
    precise bool is_near = a < 8.0, overflows = a > bessel_i_highest_T;
    real value = is_near ? near : exp_scale_T(mantissa, n);
    real beyond = isinf(a) ? nan_T() : inf_T();
    return overflows ? beyond : value;
}

// The same, scaled by e^-a.
real bessel_ie_T(real a, real near, real far) {
    precise real scaled = near * exp_bounded_T(-exp_at_most_T(a, 8.0));
    precise bool is_near = a < 8.0;
    return is_near ? scaled : far;
}

real i0_T(real x) { return bessel_i_T(abs(x), i0_near_T(abs(x)), i0_far_T(abs(x))); }

real i0e_T(real x) { return bessel_ie_T(abs(x), i0_near_T(abs(x)), i0_far_T(abs(x))); }

real i1_T(real x) {
    real size = bessel_i_T(abs(x), i1_near_T(abs(x)), i1_far_T(abs(x)));
    precise bool below = x < 0.0;
    return below ? -size : size;
}
