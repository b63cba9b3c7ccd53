// Watching for underflow; fusion/underflow.py says where, and why. Each watch gives its x back. `counts` is
// false for what a tile computes outside its array.

// An op that magnifies its operand has met one that is zero, or nearly; or it may have.
bool met_zero = false;

// A value on the way to such an op was subnormal, or may have been.
bool underflowed = false;

// Sizes, as the bits of a float. Below the first, a number is subnormal. Below the second, a lost subnormal
// term shows in its digits. From the third on, the product of two numbers is normal.
const uint NORMAL = 1u << 23;
const uint FAINT = 26u << 23;
const uint SMALL = 64u << 23;

// The bits of |x|; for a double, a number that compares with those sizes as it should.
uint scale_f32(float x) { return floatBitsToUint(x) & 0x7fffffffu; }

uint scale_f64(double x) {
    uvec2 size = size_f64(x);
    uint tiny = min(size.x | size.y, 1u), exponent = size.y >> 20;
    return exponent == 0u ? tiny : (exponent < 55u ? NORMAL : (exponent < 512u ? FAINT : SMALL));
}

// To keep the least size is faster than to test each. A shader ends by settling those that it keeps.
uint least_operand = SMALL;

void settle_least_operand() { met_zero = met_zero || least_operand < FAINT; }

real watch_faint_T(real x, bool counts) {
    uint size = scale_T(x);
    least_operand = min(least_operand, counts ? size : SMALL);
    return x;
}

real watch_tie_T(real x, real y, bool counts) {
    uint size = (scale_T(x) | scale_T(y)) + (FAINT - NORMAL);
    least_operand = min(least_operand, counts ? size : SMALL);
    return x;
}

// A larger factor takes a subnormal number to where its loss shows.
const float GAIN = 16777216.0;

real watch_huge_T(real x, bool counts) {
    met_zero = met_zero || (abs(x) > GAIN && counts);
    return x;
}

real watch_minute_T(real x, bool counts) {
    met_zero = met_zero || (abs(x) < 1.0 / GAIN && counts);
    return x;
}

real watch_faint_by_huge_T(real x, real factor, bool counts) {
    return watch_faint_T(x, abs(factor) > GAIN && counts);
}

real watch_faint_over_minute_T(real x, real divisor, bool counts) {
    return watch_faint_T(x, abs(divisor) < 1.0 / GAIN && counts);
}

// This and the next two are less 1, so that zero wraps round to the largest.
uint least_given = SMALL;

void settle_least_given() {
    met_zero = met_zero || least_given < NORMAL - 1u;
    underflowed = underflowed || least_given < NORMAL - 1u;
}

real watch_subnormal_T(real x, bool counts) {
    uint size = scale_T(x) - 1u;
    least_given = min(least_given, counts ? size : SMALL);
    return x;
}

real watch_subnormal_by_huge_T(real x, real factor, bool counts) {
    return watch_subnormal_T(x, abs(factor) > GAIN && counts);
}

uint least_term = SMALL;

void settle_least_term() { underflowed = underflowed || least_term < FAINT - 1u; }

real watch_term_T(real x, bool counts) {
    uint size = scale_T(x) - 1u;
    least_term = min(least_term, counts ? size : SMALL);
    return x;
}

uint least_factor = SMALL;

void settle_least_factor() { underflowed = underflowed || least_factor < SMALL - 1u; }

real watch_factor_T(real x, bool counts) {
    uint size = scale_T(x) - 1u;
    least_factor = min(least_factor, counts ? size : SMALL);
    return x;
}

// For a result that its operands don't make zero.
real watch_vanished_T(real x, bool from_nonzero, bool counts) {
    bool tiny = scale_T(x) < NORMAL;
    underflowed = underflowed || (tiny && from_nonzero && counts);
    return x;
}
