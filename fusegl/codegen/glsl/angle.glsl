// Range reduction: an angle is a whole number of quarter turns and a rest of about pi/4 at most. The rest
// is first found as three terms, whose sum stays accurate however much of the angle cancels.

// Below this, the number of quarter turns times each piece of pi/2 but the last is exact.
const float ORDINARY_ANGLE_f32 = 12800.0;

const double ORDINARY_ANGLE_f64 = 1.0e8lf;

// Cody and Waite's method. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the lowest bits. The
// pieces of pi/2 are all positive, which keeps the sign of a zero.
int ordinary_angle_terms_f32(float x, out float first, out float second, out float third) {
    precise float shifted = x * 0.63661975 + 12582912.0;
    precise float quarters = shifted - 12582912.0;
    precise float rest = (x - quarters * 1.5703125) - quarters * 4.837513e-4;
    first = rest;
    second = quarters * -7.5495336e-8;
    third = quarters * -2.563344e-12;
    return floatBitsToInt(shifted);
}

int ordinary_angle_terms_f64(double x, out double first, out double second, out double third) {
    precise double shifted = x * 0.6366197723675814lf + 6755399441055744.0lf;
    precise double quarters = shifted - 6755399441055744.0lf;
    precise double rest = (x - quarters * 1.570796325802803lf) - quarters * 9.920935184482005e-10lf;
    first = rest;
    second = quarters * -6.123233932053594e-17lf;
    third = quarters * -6.36831716351095e-25lf;
    return int(unpackDouble2x32(shifted).x);
}

// 1 / (2 pi) in binary, with the point after the first word.
const uint TURNS_PER_RADIAN[38] = uint[38](
    0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau,
    0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u, 0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du,
    0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu, 0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu,
    0xf7816603u, 0xfbcbc462u, 0xd6829b47u, 0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u,
    0xfaf97c5eu, 0xcf41ce7du, 0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u);

// pi/4 * 2^64.
const uvec2 QUARTER_PI_u64 = uvec2(0x2168c234u, 0xc90fdaa2u);

uvec4 turns_words(int index) {
    return uvec4(TURNS_PER_RADIAN[index], TURNS_PER_RADIAN[index + 1], TURNS_PER_RADIAN[index + 2],
                 TURNS_PER_RADIAN[index + 3]);
}

// The 96 bits that follow the first `offset`, which is below 32.
uvec3 turns_window(uvec4 words, int offset) {
    return (words.xyz << offset) | ((words.yzw >> 1) >> (31 - offset));
}

// Payne and Hanek's method: x is an integer times 2^exponent, so the leading bits of 1 / (2 pi) give only
// whole turns, and are skipped. No float is within 2^-30 quarter turns of a multiple of pi/2, so 64 bits of
// the fraction of a turn are enough.
int huge_angle_terms_f32(float x, out float first, out float second, out float third) {
    uint bits = floatBitsToUint(x);
    uint mantissa = (bits & 0x007fffffu) | 0x00800000u;
    int exponent = int((bits >> 23) & 0xffu) - 150;
    // Choosing among constants is far faster than indexing on a CPU.
    uvec4 words = turns_words(0);
    words = exponent >= 0 ? turns_words(1) : words;
    words = exponent >= 32 ? turns_words(2) : words;
    words = exponent >= 64 ? turns_words(3) : words;
    words = exponent >= 96 ? turns_words(4) : words;
    uvec3 window = turns_window(words, exponent & 31);
    uvec2 carried = uvec2(multiply_wide_u32(mantissa, window.z).y, 0u);
    uvec2 turn = add_u64(multiply_u64(uvec2(mantissa, 0u), window.yx), carried);
    turn = negate_if_u64(x < 0.0, turn);

    uvec2 rest = shift_up_u64(turn, 2u);
    uvec2 size = multiply_high_u64(absolute_i64(rest), QUARTER_PI_u64);
    float unit = two_to_f32(-63) * (signbit_i64(rest) ? -1.0 : 1.0);
    first = float(int(size.y >> 8)) * (unit * two_to_f32(40));
    second = float(int(shift_down_u64(size, 16u).x & 0xffffffu)) * (unit * two_to_f32(16));
    third = float(int(size.x & 0xffffu)) * unit;
    return int((turn.y + 0x20000000u) >> 30);
}

// The first 96 bits of the fraction of 2^n / (2 pi), for n = -22, -14, -6 and so on.
const uvec3 TURNS_BY_EXPONENT[16] = uvec3[16](
    uvec3(0x000000a2u, 0xf9836e4eu, 0x441529fcu), uvec3(0x0000a2f9u, 0x836e4e44u, 0x1529fc27u),
    uvec3(0x00a2f983u, 0x6e4e4415u, 0x29fc2757u), uvec3(0xa2f9836eu, 0x4e441529u, 0xfc2757d1u),
    uvec3(0xf9836e4eu, 0x441529fcu, 0x2757d1f5u), uvec3(0x836e4e44u, 0x1529fc27u, 0x57d1f534u),
    uvec3(0x6e4e4415u, 0x29fc2757u, 0xd1f534ddu), uvec3(0x4e441529u, 0xfc2757d1u, 0xf534ddc0u),
    uvec3(0x441529fcu, 0x2757d1f5u, 0x34ddc0dbu), uvec3(0x1529fc27u, 0x57d1f534u, 0xddc0db62u),
    uvec3(0x29fc2757u, 0xd1f534ddu, 0xc0db6295u), uvec3(0xfc2757d1u, 0xf534ddc0u, 0xdb629599u),
    uvec3(0x2757d1f5u, 0x34ddc0dbu, 0x6295993cu), uvec3(0x57d1f534u, 0xddc0db62u, 0x95993c43u),
    uvec3(0xd1f534ddu, 0xc0db6295u, 0x993c4390u), uvec3(0xf534ddc0u, 0xdb629599u, 0x3c439041u));

// A GPU skips this for ordinary angles, but holds a copy for each sine of a tile. It is short as a GPU can
// index a table, and multiply wide. The rest is found to 29 bits.
int gpu_huge_angle_terms_f32(float x, out float first, out float second, out float third) {
    uint bits = floatBitsToUint(x);
    uint mantissa = ((bits & 0x007fffffu) | 0x00800000u) << ((bits >> 23) & 7u);
    uvec3 window = TURNS_BY_EXPONENT[(bits >> 26) & 15u];
    uvec2 carried = uvec2(multiply_wide_u32(mantissa, window.z).y, mantissa * window.x);
    uvec2 turn = add_u64(multiply_wide_u32(mantissa, window.y), carried);
    int quarters = int((turn.y + 0x20000000u) >> 30);

    // Inverting the bits negates to within the last of them.
    uint flip = uint(int(turn.y << 2) >> 31);
    uint high = (turn.y ^ flip) & 0x3fffffffu;
    int top = findMSB(high);
    uint digits = (high << (31 - top)) | ((turn.x ^ flip) >> (top + 1));
    uint size = multiply_wide_u32(digits, QUARTER_PI_u64.y).y;
    float unit = uintBitsToFloat(floatBitsToUint(two_to_f32(top - 60)) | ((flip ^ bits) & 0x80000000u));
    first = float(size & 0xffffff00u) * unit;
    second = float(size & 0xffu) * unit;
    third = 0.0;
    return x < 0.0 ? -quarters : quarters;
}

// No double is within 2^-62 quarter turns of a multiple of pi/2, so this finds 128 bits of the fraction of
// a turn, and keeps the first 64 that are significant in the rest.
int huge_angle_terms_f64(double x, out double first, out double second, out double third) {
    uvec2 bits = unpackDouble2x32(x);
    uvec2 mantissa = uvec2(bits.x, (bits.y & 0x000fffffu) | 0x00100000u);
    int exponent = int((bits.y >> 20) & 0x7ffu) - 1075;
    int index = max(exponent + 32, 0) >> 5;
    uvec3 upper = turns_window(turns_words(index), exponent & 31);
    uvec3 lower = turns_window(turns_words(index + 3), exponent & 31);
    uvec2 middle = uvec2(lower.x, upper.z);
    uvec2 carried = multiply_high_u64(mantissa, lower.zy);
    uvec2 low = add_u64(multiply_u64(mantissa, middle), carried);
    uvec2 high = add_u64(multiply_u64(mantissa, upper.yx), multiply_high_u64(mantissa, middle));
    high = add_u64(high, uvec2(uint(less_u64(low, carried)), 0u));
    int quarters = int((high.y + 0x20000000u) >> 30);

    // Inverting the bits negates to within the last of them.
    uvec2 flip = sign_mask_i64(shift_up_u64(high, 2u));
    high = (high ^ flip) & uvec2(0xffffffffu, 0x3fffffffu);
    uint zeros = uint(high.y != 0u ? 31 - findMSB(high.y) : 63 - findMSB(high.x));
    uvec2 rest = shift_up_u64(high, zeros) | shift_down_u64(low ^ flip, 64u - zeros);
    uvec2 size = multiply_high_u64(rest, QUARTER_PI_u64);
    double unit = two_to_f64(-61 - int(zeros)) * ((flip.x != 0u) != (x < 0.0lf) ? -1.0lf : 1.0lf);
    first = double(size.y) * (unit * two_to_f64(32));
    second = double(size.x) * unit;
    third = 0.0lf;
    return x < 0.0lf ? -quarters : quarters;
}

bool is_huge_angle_T(real x) {
    bool finite = isfinite_T(x);
    return abs(x) > ORDINARY_ANGLE_T && finite;
}

// x = quarters * pi/2 + first + second + third. Only the lowest two bits of the returned quarters count.
// The terms are NaN where x is not finite.
int angle_terms_T(real x, out real first, out real second, out real third) {
    int quarters = ordinary_angle_terms_T(x, first, second, third);
    if (is_huge_angle_T(x)) {
        quarters = huge_angle_terms_T(x, first, second, third);
    }
    return quarters;
}

int fast_angle_terms_T(real x, out real first, out real second, out real third) {
    precise bool huge = abs(x) > ORDINARY_ANGLE_T;
    hard_case = hard_case || huge;
    return ordinary_angle_terms_T(x, first, second, third);
}

// x = quarters * pi/2 + rest + tail, where the tail is what rounding took from the rest.
int reduce_angle_T(real x, out real rest, out real tail) {
    real first, second, third;
    int quarters = angle_terms_T(x, first, second, third);
    precise real partial = first + second;
    precise real sum = partial + third;
    precise real lost = ((first - partial) + second) + ((partial - sum) + third);
    rest = sum;
    tail = lost;
    return quarters;
}
