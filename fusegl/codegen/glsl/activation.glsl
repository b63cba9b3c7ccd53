// The activation functions of neural networks, and the error function.

// factor / (1 + e^-x), for an x between exp_lowest and exp_saturation, as factor 2^n / (2^n + e^-r).
// Both sides are scaled by 2^64, so that only the quotient can be subnormal.
real sigmoid_times_T(real x, real factor) {
    int n;
    real r = exp_reduce_T(x, n);
    real scale = two_to_T(n + 64), one = two_to_T(64);
    precise real result = (factor * scale) / (scale + (one + one * expm1_reduced_T(-r)));
    return result;
}

real sigmoid_T(real x) {
    return sigmoid_times_T(exp_at_least_T(exp_at_most_T(x, exp_saturation_T), exp_lowest_T), 1.0);
}

real silu_T(real x) {
    real bounded = exp_at_least_T(x, exp_lowest_T);
    real result = sigmoid_times_T(bounded, bounded);
    return x > exp_saturation_T ? x : result;
}

real softplus_T(real x) { return (x > 0.0 ? x : 0.0) + log1p_T(exp_bounded_T(-abs(x))); }

real elu_T(real x, real alpha) {
    real t = expm1_shifted_T(exp_at_least_T(x, -exp_saturation_T), 0);
    // Zeros and NaN are their own expm1.
    precise real below = alpha * (x < 0.0 ? t : x);
    return x > 0.0 ? x : below;
}
