// What NVRTC gives a kernel without any header, for the host's C++ compiler. The functions and
// variables named sim_ are in threads.c.

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __shared__ static

struct sim_dim3 {
    unsigned x, y, z;
};

extern "C" {
extern const struct sim_indices {
    sim_dim3 thread, block, threads, blocks;
} sim_index;
void sim_barrier(int line);
unsigned long long sim_shuffle(unsigned mask, unsigned long long bits, unsigned lane, int line);
float half_to_float(unsigned short bits) asm("sim_half_to_float");
unsigned short float_to_half(float value) asm("sim_float_to_half");
}

#define threadIdx sim_index.thread
#define blockIdx sim_index.block
#define blockDim sim_index.threads
#define gridDim sim_index.blocks
#define __syncthreads() sim_barrier(__LINE__)

#define SIM_INLINE static inline __attribute__((no_sanitize("kernel-address", "alignment")))

template <class To, class From> SIM_INLINE To sim_cast(From value) {
    union {
        unsigned long long all;
        From from;
        To to;
    } bits = {0};
    bits.from = value;
    return bits.to;
}

#define SIM_SHUFFLE(T, name, Argument, source)                                                     \
    SIM_INLINE T name(unsigned mask, T value, Argument argument, int width = 32,                   \
                      int line = __builtin_LINE()) {                                               \
        unsigned lane = threadIdx.x % 32, base = lane & -width;                                    \
        return sim_cast<T>(sim_shuffle(mask, sim_cast<unsigned long long>(value), source, line));  \
    }
#define SIM_SHUFFLES(T)                                                                            \
    SIM_SHUFFLE(T, __shfl_sync, int, base + (argument & (width - 1)))                              \
    SIM_SHUFFLE(T, __shfl_xor_sync, int,                                                           \
                (lane ^ (argument & 31)) < base + width ? lane ^ (argument & 31) : lane)           \
    SIM_SHUFFLE(T, __shfl_up_sync, unsigned,                                                       \
                lane - base >= (argument & 31) ? lane - (argument & 31) : lane)
SIM_SHUFFLES(int)
SIM_SHUFFLES(unsigned)
SIM_SHUFFLES(long long)
SIM_SHUFFLES(unsigned long long)
SIM_SHUFFLES(float)
SIM_SHUFFLES(double)

SIM_INLINE unsigned __float_as_uint(float value) {
    return __builtin_bit_cast(unsigned, value);
}
SIM_INLINE float __uint_as_float(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}
SIM_INLINE long long __double_as_longlong(double value) {
    return __builtin_bit_cast(long long, value);
}
SIM_INLINE double __longlong_as_double(long long bits) {
    return __builtin_bit_cast(double, bits);
}
SIM_INLINE unsigned __umulhi(unsigned a, unsigned b) {
    return (unsigned long long)a * b >> 32;
}

#define SIM_MATH1(name) float name##f(float); double name(double);
#define SIM_MATH2(name) float name##f(float, float); double name(double, double);
extern "C" {
SIM_MATH1(acos) SIM_MATH1(acosh) SIM_MATH1(asin) SIM_MATH1(asinh) SIM_MATH1(atan) SIM_MATH1(atanh)
SIM_MATH1(cbrt) SIM_MATH1(ceil) SIM_MATH1(cos) SIM_MATH1(cosh) SIM_MATH1(erf) SIM_MATH1(erfc)
SIM_MATH1(exp) SIM_MATH1(exp2) SIM_MATH1(expm1) SIM_MATH1(fabs) SIM_MATH1(floor) SIM_MATH1(lgamma)
SIM_MATH1(log) SIM_MATH1(log10) SIM_MATH1(log1p) SIM_MATH1(log2) SIM_MATH1(nearbyint)
SIM_MATH1(rint) SIM_MATH1(round) SIM_MATH1(sin) SIM_MATH1(sinh) SIM_MATH1(sqrt) SIM_MATH1(tan)
SIM_MATH1(tanh) SIM_MATH1(tgamma) SIM_MATH1(trunc)
SIM_MATH2(atan2) SIM_MATH2(copysign) SIM_MATH2(fmax) SIM_MATH2(fmin) SIM_MATH2(fmod)
SIM_MATH2(hypot) SIM_MATH2(nextafter) SIM_MATH2(pow) SIM_MATH2(remainder)
float fmaf(float, float, float);
double fma(double, double, double);
float ldexpf(float, int);
double ldexp(double, int);
}
