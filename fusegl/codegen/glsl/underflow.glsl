// Watching for underflow; fusion/underflow.py says where, and why. Each watch gives its x back. `counts` is
// false for what a tile computes outside its array.

// An op that magnifies its operand has met one that is zero, or nearly.
bool met_zero = false;

// A value on the way to such an op was subnormal, or may have been.
bool underflowed = false;

// A factor is so large, or a divisor so small, that it magnifies the other operand.
bool met_gain = false;

// As `underflowed`, for a value that is only on the way to such an operand.
bool faded = false;

// A value that many small steps may magnify has become faint.
bool dwindled = false;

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

// It is less 1, so that zero wraps round to the largest.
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

// A larger factor takes a subnormal number to where its loss shows.
const float GAIN = 16777216.0;

real watch_subnormal_by_huge_T(real x, real factor, bool counts) {
    return watch_subnormal_T(x, abs(factor) > GAIN && counts);
}

uint greatest_factor = 0u;

void settle_greatest_factor() { met_gain = met_gain || greatest_factor > floatBitsToUint(GAIN); }

real watch_huge_T(real x, bool counts) {
    uint size = scale_f32(float(x));
    greatest_factor = max(greatest_factor, counts ? size : 0u);
    return x;
}

// There the comparison takes one instruction, and its result no vector register.
real gpu_watch_huge_T(real x, bool counts) {
    met_gain = met_gain || (abs(x) > GAIN && counts);
    return x;
}

// For the links of chains. The extremes may come from different ones, which is cheaper than to test each.
uint smallest_link = SMALL;
uint greatest_link = 0u;
uint allowed_link = 0u;

void settle_greatest_link() { met_gain = met_gain || (smallest_link < SMALL && greatest_link > allowed_link); }

real watch_link_T(real x, real factor, float allowed, bool counts) {
    uint size = scale_T(x), gain = scale_f32(float(factor));
    smallest_link = min(smallest_link, counts ? size : SMALL);
    greatest_link = max(greatest_link, counts ? gain : 0u);
    allowed_link = floatBitsToUint(allowed);
    return x;
}

real raise_met_zero_T(real x, bool is_found, bool counts) {
    met_zero = met_zero || (is_found && counts);
    return x;
}

real raise_met_gain_T(real x, bool is_found, bool counts) {
    met_gain = met_gain || (is_found && counts);
    return x;
}

real raise_underflowed_T(real x, bool is_found, bool counts) {
    underflowed = underflowed || (is_found && counts);
    return x;
}

real raise_faded_T(real x, bool is_found, bool counts) {
    faded = faded || (is_found && counts);
    return x;
}

// It is less 1, like `least_given`. A stencil's many tests would otherwise spill AMD's scalar registers.
uint least_seed = SMALL;

void settle_least_seed() { dwindled = dwindled || least_seed < FAINT - 1u; }

real watch_seed_T(real x, bool counts) {
    uint size = scale_T(x) - 1u;
    least_seed = min(least_seed, counts ? size : SMALL);
    return x;
}

real raise_dwindled_T(real x, bool is_found, bool counts) {
    dwindled = dwindled || (is_found && counts);
    return x;
}
