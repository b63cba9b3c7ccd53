// The gamma function, its logarithm, and the derivative of that. A negative x is reflected, by
// Gamma(x) Gamma(1 - x) = pi / sin(pi x).

// (sin(pi r) / (pi r) - 1) / z, where z = r^2, on [0, 1/4], weighted by z.
float gamma_sine_series_f32(float z) {
    float z2 = z * z;
    float p = -0.1904619 + z * 0.024754947;
    return p * z2 + (-1.6449335 + z * 0.8117185);
}

double gamma_sine_series_f64(double z) {
    double z2 = z * z;
    double p = -6.972165761166161e-6lf + z * 2.45091940434326e-7lf;
    p = p * z2 + (-0.0023460809020898333lf + z * 0.00014842787017120055lf);
    p = p * z2 + (-0.19075182412156036lf + z * 0.026147847806418545lf);
    return p * z2 + (-1.6449340668482264lf + z * 0.8117424252833418lf);
}

// sin(pi x) / pi.
real gamma_sine_T(real x) {
    precise real whole = roundEven(x), r = x - whole, z = r * r;
    precise real sine = r + r * (z * gamma_sine_series_T(z));
    precise bool odd = floor(0.5 * whole) != 0.5 * whole;
    return odd ? -sine : sine;
}

bool is_negative_integer_T(real x) {
    precise bool holds = x < 0.0 && floor(x) == x;
    return holds;
}

// Stirling's formula is log Gamma(y) = (y - 1/2) log y - y + ln sqrt(2 pi) + u B, where u = 1 / y.
// This is B, on [0, 1], weighted by u.
float gamma_binet_f32(float u) {
    float u2 = u * u;
    float p = 0.026492668 - u * 0.0014705535;
    p = p * u2 + (0.083333224 + u * 0.04334357);
    float q = 1.0 + u * 0.5201023 + u2 * 0.3513036;
    return p / q;
}

double gamma_binet_f64(double u) {
    double u2 = u * u;
    double p = 0.25969982006945097lf + u * 0.007642892603777393lf - u2 * 0.00014816232660932018lf;
    p = p * u2 + (1.8073163146798137lf + u * 0.9963446752073741lf);
    p = p * u2 + (1.1444078823853971lf + u * 1.8247435045036442lf);
    p = p * u2 + (0.08333333333333091lf + u * 0.4071049183580995lf);
    double q = 3.730351317532317lf + u * 0.33796369582917246lf;
    q = q * u2 + (22.137146396994883lf + u * 12.644933469967752lf);
    q = q * u2 + (13.766227922271451lf + u * 22.059764011908975lf);
    q = q * u2 + (1.0lf + u * 4.885259020292051lf);
    return p / q;
}

// From here on Gamma(x) overflows, and Gamma(-x) rounds to zero.
const float gamma_highest_f32 = 45.0;
const double gamma_highest_f64 = 200.0lf;

// The r and n of Gamma(y) = 2^n e^r, for a y from 1 to gamma_highest.
real gamma_reduce_T(real y, out int n) {
    real log_low;
    real log_high = pow_log_T(y, log_low);
    // Most of (y - 1/2) (log y - 1) is an exact product.
    precise real factor = y - 0.5, log_less_one = log_high - 1.0, u = 1.0 / y;
    real factor_high = leading_half_T(factor);
    precise real high = factor_high * log_less_one - 0.5;
    precise real low = ((factor - factor_high) * log_less_one + factor * log_low) + u * gamma_binet_T(u);
    return normal_reduce_T(high, low, n);
}

// The largest n whose factorial the type holds exactly, and that factorial.
const int factorial_last_f32 = 13;
const int factorial_last_f64 = 22;
const float factorial_of_last_f32 = 6227020800.0;
const double factorial_of_last_f64 = 1.12400072777760768e21lf;

// Up to there n! is a multiple of 2^(n - 3), or of 2^(n - 4) for a double. Adding 2^(n + this) rounds to one.
const int factorial_shift_f32 = 20;
const int factorial_shift_f64 = 48;

// An estimate of Gamma(x), made exact where it is such a factorial. The last has too few zero bits to round.
real gamma_exact_T(real x, real estimate) {
    int whole;
    real nearest = exp_round_T(x, whole);
    precise bool is_factorial = nearest == x && x >= 1.0 && x <= real(factorial_last_T + 1);
    int n = whole - 1;
    real shift = two_to_T(n + factorial_shift_T);
    precise real shifted = estimate + shift, rounded = shifted - shift;
    real factorial = n == factorial_last_T ? factorial_of_last_T : rounded;
    return is_factorial ? factorial : estimate;
}

real gamma_T(real x) {
    real a = exp_at_most_T(abs(x), gamma_highest_T);
    precise bool negative = x < 0.0, small = a < 1.0;
    precise real y = small ? a + 1.0 : a;
    int n;
    precise real mantissa = 1.0 + expm1_reduced_T(gamma_reduce_T(y, n));
    precise real reflected = (mantissa * (small ? 1.0 : a)) * gamma_sine_T(x), direct = small ? x : 1.0;
    real quotient = divide_T(negative ? 1.0 : mantissa, negative ? reflected : direct);
    real value = gamma_exact_T(x, exp_scale_T(quotient, negative ? -n : n));
    return is_negative_integer_T(x) ? nan_T() : value;
}
