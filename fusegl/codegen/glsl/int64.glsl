// 64-bit integers, as NumPy has them. Both signs are held in a uvec2: x is the low word, y the high one.

const uvec2 ZERO_u64 = uvec2(0u, 0u);

const uvec2 ONE_u64 = uvec2(1u, 0u);

const uvec2 MIN_i64 = uvec2(0u, 0x80000000u);

uvec2 add_u64(uvec2 a, uvec2 b) {
    uint low = a.x + b.x;
    return uvec2(low, a.y + b.y + uint(low < a.x));
}

uvec2 subtract_u64(uvec2 a, uvec2 b) { return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }

uvec2 negative_u64(uvec2 x) { return subtract_u64(ZERO_u64, x); }

bool less_u64(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }

bool less_i64(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : int(a.y) < int(b.y); }

bool signbit_i64(uvec2 x) { return int(x.y) < 0; }

// All ones for a negative number, else zero.
uvec2 sign_mask_i64(uvec2 x) { return uvec2(uint(int(x.y) >> 31)); }

uvec2 negate_if_u64(bool negate, uvec2 x) {
    uvec2 negated = negative_u64(x);
    return negate ? negated : x;
}

uvec2 absolute_i64(uvec2 x) { return negate_if_u64(signbit_i64(x), x); }

uvec2 sign_i64(uvec2 x) { return sign_mask_i64(x) | uvec2(uint(x != ZERO_u64), 0u); }

// The whole product, from those of the 16-bit halves.
uvec2 multiply_halves_u32(uint a, uint b) {
    uint a_low = a & 0xffffu, a_high = a >> 16;
    uint b_low = b & 0xffffu, b_high = b >> 16;
    uint first = a_high * b_low + ((a_low * b_low) >> 16);
    uint second = a_low * b_high + (first & 0xffffu);
    return uvec2(a * b, a_high * b_high + (first >> 16) + (second >> 16));
}

// Not for a user's operands: Mesa 22 has got umulExtended by a constant 1 wrong, or aborted over it.
uvec2 multiply_wide_u32(uint a, uint b) { return multiply_halves_u32(a, b); }

uvec2 gpu_multiply_wide_u32(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return uvec2(low, high);
}

uvec2 multiply_u64(uvec2 a, uvec2 b) {
    return multiply_halves_u32(a.x, b.x) + uvec2(0u, a.x * b.y + a.y * b.x);
}

// The upper half of the 128-bit product.
uvec2 multiply_high_u64(uvec2 a, uvec2 b) {
    uvec2 first = add_u64(multiply_wide_u32(a.y, b.x), uvec2(multiply_wide_u32(a.x, b.x).y, 0u));
    uvec2 second = add_u64(multiply_wide_u32(a.x, b.y), uvec2(first.x, 0u));
    return add_u64(add_u64(multiply_wide_u32(a.y, b.y), uvec2(first.y, 0u)), uvec2(second.y, 0u));
}

// For any count. Differences below zero wrap to large counts, which shift everything out.
uvec2 shift_up_u64(uvec2 x, uint count) {
    uint crossing = right_shift_u32(x.x, 32u - count) | left_shift_u32(x.x, count - 32u);
    return uvec2(left_shift_u32(x.x, count), left_shift_u32(x.y, count) | crossing);
}

uvec2 shift_down_u64(uvec2 x, uint count) {
    uint crossing = left_shift_u32(x.y, 32u - count) | right_shift_u32(x.y, count - 32u);
    return uvec2(right_shift_u32(x.x, count) | crossing, right_shift_u32(x.y, count));
}

uvec2 left_shift_u64(uvec2 x, uvec2 count) { return shift_up_u64(x, count.y == 0u ? count.x : 64u); }

uvec2 left_shift_i64(uvec2 x, uvec2 count) { return left_shift_u64(x, count); }

uvec2 right_shift_u64(uvec2 x, uvec2 count) { return shift_down_u64(x, count.y == 0u ? count.x : 64u); }

uvec2 right_shift_i64(uvec2 x, uvec2 count) {
    uvec2 mask = sign_mask_i64(x);
    return right_shift_u64(x ^ mask, count) ^ mask;
}

// Within two roundings of x.
float estimate_u64(uvec2 x) { return float(x.y) * 4294967296.0 + float(x.x); }

// Takes a multiple of b * 2^shift from `rest`, never too large a one, and adds it to `quotient`.
void divide_step_u64(inout uvec2 quotient, inout uvec2 rest, uvec2 b, float inverse_b, int shift) {
    uint digit = uint(int(estimate_u64(rest) * inverse_b * two_to_f32(-shift)));
    uvec2 part = shift_up_u64(uvec2(digit, 0u), uint(shift));
    quotient = add_u64(quotient, part);
    rest = subtract_u64(rest, shift_up_u64(multiply_u64(uvec2(digit, 0u), b), uint(shift)));
}

// The quotient in xy and the remainder in zw, by long division with digits estimated in float32. The
// inverse is 2^-20 too small, which outweighs all roundings and a division that is 2.5 ULP out. The
// quotient still to be found is below 2^45, 2^26, 2^7 and 2 after the four steps.
uvec4 divmod_u64(uvec2 a, uvec2 b) {
    bool by_zero = b == ZERO_u64;
    uvec2 divisor = by_zero ? ONE_u64 : b;
    uvec2 rest = by_zero ? ZERO_u64 : a;
    uvec2 quotient = ZERO_u64;
    float inverse_b = 0.99999905 / estimate_u64(divisor);
    divide_step_u64(quotient, rest, divisor, inverse_b, 40);
    divide_step_u64(quotient, rest, divisor, inverse_b, 16);
    divide_step_u64(quotient, rest, divisor, inverse_b, 0);
    divide_step_u64(quotient, rest, divisor, inverse_b, 0);
    uvec4 once_more = uvec4(add_u64(quotient, ONE_u64), subtract_u64(rest, divisor));
    return less_u64(rest, divisor) ? uvec4(quotient, rest) : once_more;
}

uvec2 floor_divide_u64(uvec2 a, uvec2 b) { return divmod_u64(a, b).xy; }

uvec2 remainder_u64(uvec2 a, uvec2 b) { return divmod_u64(a, b).zw; }

uvec2 fmod_u64(uvec2 a, uvec2 b) { return remainder_u64(a, b); }

uvec2 floor_divide_i64(uvec2 a, uvec2 b) {
    uvec4 parts = divmod_u64(absolute_i64(a), absolute_i64(b));
    bool negative = signbit_i64(a ^ b);
    bool round_down = negative && parts.zw != ZERO_u64;
    return negate_if_u64(negative, add_u64(parts.xy, uvec2(uint(round_down), 0u)));
}

uvec2 fmod_i64(uvec2 a, uvec2 b) {
    return negate_if_u64(signbit_i64(a), remainder_u64(absolute_i64(a), absolute_i64(b)));
}

uvec2 remainder_i64(uvec2 a, uvec2 b) {
    uvec2 rest = fmod_i64(a, b);
    bool wrong_sign = signbit_i64(rest ^ b) && rest != ZERO_u64;
    return add_u64(rest, wrong_sign ? b : ZERO_u64);
}

// At most 64 loop iterations.
uvec2 power_u64(uvec2 base, uvec2 exponent) {
    uvec2 product = ONE_u64;
    for (; exponent != ZERO_u64; exponent = shift_down_u64(exponent, 1u)) {
        product = multiply_u64(product, (exponent.x & 1u) != 0u ? base : ONE_u64);
        base = multiply_u64(base, base);
    }
    return product;
}

uvec2 power_i64(uvec2 base, uvec2 exponent) { return power_u64(base, exponent); }

uint bitwise_count_u64(uvec2 x) { return bitwise_count_u32(x.x) + bitwise_count_u32(x.y); }

uint bitwise_count_i64(uvec2 x) { return bitwise_count_u64(absolute_i64(x)); }

uint trailing_zeros_u64(uvec2 x) { return bitwise_count_u64(~x & subtract_u64(x, ONE_u64)); }

// The binary algorithm, which needs no division. An iteration at least halves a + b: at most 64 loop iterations.
uvec2 gcd_u64(uvec2 a, uvec2 b) {
    uint shared_twos = trailing_zeros_u64(a | b);
    a = a == ZERO_u64 ? b : a;
    a = shift_down_u64(a, trailing_zeros_u64(a));
    while (b != ZERO_u64) {
        b = shift_down_u64(b, trailing_zeros_u64(b));
        bool ordered = less_u64(a, b);
        uvec2 larger = ordered ? b : a;
        a = ordered ? a : b;
        b = subtract_u64(larger, a);
    }
    return shift_up_u64(a, shared_twos);
}

uvec2 gcd_i64(uvec2 a, uvec2 b) { return gcd_u64(absolute_i64(a), absolute_i64(b)); }

uvec2 lcm_u64(uvec2 a, uvec2 b) { return multiply_u64(floor_divide_u64(a, gcd_u64(a, b)), b); }

uvec2 lcm_i64(uvec2 a, uvec2 b) { return lcm_u64(absolute_i64(a), absolute_i64(b)); }

uvec2 reciprocal_u64(uvec2 x) { return x == ONE_u64 ? x : ZERO_u64; }

// For 0, NumPy casts an infinity.
uvec2 reciprocal_i64(uvec2 x) {
    bool unit = absolute_i64(x) == ONE_u64;
    return x == ZERO_u64 ? MIN_i64 : unit ? x : ZERO_u64;
}
