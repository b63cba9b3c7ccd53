// Casts between integers and floats. To a float they round once, to nearest: each is a sum of two exact
// terms. To an integer they truncate, and give what x86-64 does for NaN and values out of range.

float f32_from_u32(uint x) {
    precise float sum = float(int(x >> 16)) * 65536.0 + float(int(x & 0xffffu));
    return sum;
}

// Above 48 bits, the lowest 16 only break ties, so one bit can stand for them.
float f32_from_u64(uvec2 x) {
    bool wide = x.y > 0xffffu;
    uvec2 shortened = shift_down_u64(x, 16u) | uvec2(uint((x.x & 0xffffu) != 0u), 0u);
    uvec2 kept = wide ? shortened : x;
    precise float sum = float(int(shift_down_u64(kept, 24u).x)) * 16777216.0 + float(int(kept.x & 0xffffffu));
    return sum * (wide ? 65536.0 : 1.0);
}

float f32_from_i64(uvec2 x) {
    float size = f32_from_u64(absolute_i64(x));
    return signbit_i64(x) ? -size : size;
}

double f64_from_u64(uvec2 x) {
    precise double sum = double(x.y) * 4294967296.0lf + double(x.x);
    return sum;
}

double f64_from_i64(uvec2 x) {
    precise double sum = double(int(x.y)) * 4294967296.0lf + double(x.x);
    return sum;
}

// Whatever is at most -2^31 gives -2^31, in range or not.
int i32_from_T(real x) {
    precise real held = abs(x) < 2147483648.0 ? x : real(-2147483648.0);
    return int(held);
}

uvec2 i64_from_T(real x) {
    precise real size = abs(x) < two_to_T(63) ? abs(x) : two_to_T(63);
    uint high = uint(size * two_to_T(-32));
    precise real low = size - real(high) * two_to_T(32);
    return negate_if_u64(x < 0.0, uvec2(uint(low), high));
}

uint u32_from_T(real x) { return i64_from_T(x).x; }

uvec2 u64_from_T(real x) {
    precise bool top_bit = x >= two_to_T(63);
    precise real lowered = x - two_to_T(63);
    return i64_from_T(top_bit ? lowered : x) ^ (top_bit ? MIN_i64 : ZERO_u64);
}

// The float nearest to the float64 with these bits, for devices without doubles. Subnormal results flush.
float narrow_f64(uvec2 bits) {
    uint high = bits.y & 0x7fffffffu;
    uint kept = ((high - 0x38000000u) << 3) | (bits.x >> 29);
    // A carry out of the dropped bits rounds up, if need be into the exponent and on to infinity.
    uint size = kept + (((bits.x & 0x1fffffffu) + 0x0fffffffu + (kept & 1u)) >> 29);
    size = high < 0x38000000u || size < 0x00800000u ? 0u : size;
    size = high >= 0x47f00000u ? 0x7f800000u : size;
    size = (high | uint(bits.x != 0u)) > 0x7ff00000u ? 0x7fc00000u : size;
    return uintBitsToFloat(size | (bits.y & 0x80000000u));
}

// The bits of x as a float64, for devices without doubles. Subnormal arguments flush.
uvec2 widen_f32(float x) {
    uint bits = floatBitsToUint(x);
    uint size = bits & 0x7fffffffu;
    uvec2 wide = uvec2(size << 29, (size >> 3) + (size < 0x7f800000u ? 0x38000000u : 0x70000000u));
    return (size < 0x00800000u ? uvec2(0u) : wide) | uvec2(0u, bits & 0x80000000u);
}
