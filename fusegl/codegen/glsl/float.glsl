// The parts of a float, and the functions that need no rounding.

// Set by a fast_ function whose answer is wrong for its argument.
bool hard_case = false;

// Special values are functions: a driver may refuse them as constants.
float inf_f32() { return uintBitsToFloat(0x7f800000u); }

double inf_f64() { return packDouble2x32(uvec2(0u, 0x7ff00000u)); }

float nan_f32() { return uintBitsToFloat(0x7fc00000u); }

double nan_f64() { return packDouble2x32(uvec2(0u, 0x7ff80000u)); }

// 2^n, for n in [-126, 127].
float two_to_f32(int n) { return intBitsToFloat((n + 127) << 23); }

// 2^n, for n in [-1022, 1023].
double two_to_f64(int n) { return packDouble2x32(uvec2(0u, uint(n + 1023) << 20)); }

bool signbit_f32(float x) { return floatBitsToInt(x) < 0; }

bool signbit_f64(double x) { return unpackDouble2x32(x).y >= 0x80000000u; }

// Not by masks: with AVX-512, LLVM 15 gets the truth table of (a & m) | (b & ~m) wrong under a select.
real copysign_T(real x, real y) {
    real size = abs(x);
    return signbit_T(y) ? -size : size;
}

// The same for a size whose own sign is known to be positive. A product is faster than a select.
float with_sign_f32(float size, float y) {
    precise float signed_size = size * uintBitsToFloat((floatBitsToUint(y) & 0x80000000u) | 0x3f800000u);
    return signed_size;
}

double with_sign_f64(double size, double y) { return signbit_f64(y) ? -size : size; }

// By the bits: Mesa 26 merges the built-in isnan with a comparison beside it, wrongly, and only in some shaders.
bool isnan_f32(float x) { return (floatBitsToInt(x) & 0x7fffffff) > 0x7f800000; }

bool isnan_f64(double x) {
    uvec2 bits = unpackDouble2x32(x);
    return int((bits.y & 0x7fffffffu) | min(bits.x, 1u)) > 0x7ff00000;
}

bool isfinite_T(real x) {
    precise bool finite = abs(x) < inf_T();
    return finite;
}

// The built-in min, max and sign drop a NaN. So may `?:` on Mesa, unless its condition is `precise` itself.
// Mesa 26 takes a square for a number, so a NaN x is ruled out by its bits too.
real maximum_T(real x, real y) {
    precise bool second = (x <= y && !isnan_T(x)) || isnan_T(y);
    return second ? y : x;
}

real minimum_T(real x, real y) {
    precise bool second = (x >= y && !isnan_T(x)) || isnan_T(y);
    return second ? y : x;
}

real fmax_T(real x, real y) {
    precise bool second = x <= y || isnan_T(x);
    return second ? y : x;
}

real fmin_T(real x, real y) {
    precise bool second = x >= y || isnan_T(x);
    return second ? y : x;
}

// Without AVX-512, the built-in trunc of Mesa 25 and 26 leaves a double above 2^24 as it is.
real trunc_T(real x) { return copysign_T(floor(abs(x)), x); }

float rint_f32(float x) { return copysign_f32(roundEven(x), x); }

// From 2^52 on every double is whole, and Mesa 22 would round an odd one.
double rint_f64(double x) {
    precise bool has_fraction = abs(x) < two_to_f64(52);
    return has_fraction ? copysign_f64(roundEven(x), x) : x;
}

real sign_T(real x) {
    precise bool nonzero = x != 0.0 && !isnan_T(x);
    return nonzero ? copysign_T(real(1), x) : abs(x);
}

real heaviside_T(real x, real at_zero) {
    precise bool above = x > 0.0, below = x < 0.0, at = x == 0.0;
    return at ? at_zero : above ? real(1) : below ? real(0) : x;
}

real modf_fraction_T(real x) {
    precise real fraction = x - trunc_T(x);
    return copysign_T(isinf(x) ? real(0) : fraction, x);
}

// A product in which zero beats NaN and infinity.
real chain_T(real x, real y) {
    precise real product = x * y;
    return (x == 0.0 || y == 0.0) ? real(0.0) : product;
}
