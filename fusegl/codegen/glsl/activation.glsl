// The activation functions of neural networks, and the logarithms of statistics.

// factor / (1 + e^-x), for an x between exp_lowest and exp_saturation, as factor 2^n / (2^n + e^-r).
// Both sides are scaled by 2^64, so that only the quotient can be subnormal.
real sigmoid_times_T(real x, real factor) {
    int n;
    real r = exp_reduce_T(x, n);
    real scale = two_to_T(n + 64), one = two_to_T(64);
    precise real result = divide_T(factor * scale, scale + (one + one * expm1_reduced_T(-r)));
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
    // A zero is its own expm1, sign and all.
    precise real below = alpha * (x < 0.0 ? t : x);
    return x <= 0.0 ? below : x;
}

real gelu_T(real x) {
    real a = exp_at_most_T(abs(x), normal_highest_T);
    real tail = normal_tail_times_T(a, a);
    return copysign_T(x < 0.0 ? tail : x - tail, x);
}

// The log of the odds is log1p of their excess over 1, which is exact near p = 1/2.
real logit_T(real p) {
    precise bool below = p < 0.5;
    precise real least = below ? p : 1.0 - p;
    // The odds of a subnormal would overflow.
    precise bool faint = abs(least) < two_to_T(-120);
    precise real excess = divide_T(1.0 - 2.0 * least, faint ? least * two_to_T(60) : least);
    precise real size = log1p_T(excess) + (faint ? 60.0 * ln2_T : 0.0);
    precise bool certain = least == 0.0;
    size = certain ? inf_T() : size;
    return below ? -size : size;
}

real xlogy_T(real x, real y) {
    precise real product = x * log_T(y);
    precise bool vanishes = x == 0.0 && !isnan_T(y);
    return vanishes ? 0.0 : product;
}
