#include "engine/cpu/machine.h"

#include <elf.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>
#include <pthread.h>

const uint16_t rp_machine_number = EM_X86_64;

void rp_machine_write_jump(uint8_t *place, uintptr_t destination) {
    static const uint8_t jump_through_next_word[8] = {0xff, 0x25, 0x02};
    memcpy(place, jump_through_next_word, 8);
    memcpy(place + 8, &destination, 8);
}

bool rp_machine_relocate(uint32_t kind, uint8_t *place, uintptr_t address) {
    uint32_t distance = (uint32_t)(address - (uintptr_t)place);
    memcpy(place, &distance, sizeof distance);
    return kind == R_X86_64_PC32 || kind == R_X86_64_PLT32;
}

static bool has_dots;

/* Intel's cores that have AMX run the instruction at half the rate of f32. */
static void look_for_dots(void) {
    enum {
        AMX_BF16 = 1 << 22
    };
    unsigned registers[4] = {0};
    __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
    has_dots = __builtin_cpu_supports("avx512bf16") && !(registers[3] & AMX_BF16);
}

int rp_machine_has_dots(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_dots);
    return has_dots;
}

void rp_machine_pause(void) {
    _mm_pause();
}

rp_float_mode rp_float_mode_reset(void) {
    rp_float_mode previous = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    return previous;
}

void rp_float_mode_restore(rp_float_mode previous) {
    _mm_setcsr((unsigned)previous);
}

#elif defined(__aarch64__)

const uint16_t rp_machine_number = EM_AARCH64;

void rp_machine_write_jump(uint8_t *place, uintptr_t destination) {
    static const uint32_t load_x16_and_branch[2] = {0x58000050, 0xd61f0200};
    memcpy(place, load_x16_and_branch, 8);
    memcpy(place + 8, &destination, 8);
}

static bool set_field(uint8_t *place, int first_bit, int width, uintptr_t value) {
    uint32_t instruction = 0;
    uint32_t mask = ((1U << width) - 1) << first_bit;
    memcpy(&instruction, place, sizeof instruction);
    instruction = (instruction & ~mask) | ((uint32_t)value << first_bit & mask);
    memcpy(place, &instruction, sizeof instruction);
    return true;
}

bool rp_machine_relocate(uint32_t kind, uint8_t *place, uintptr_t address) {
    uintptr_t pages = (address >> 12) - ((uintptr_t)place >> 12);
    uintptr_t within_page = address & 0xfff;
    switch (kind) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return set_field(place, 0, 26, (address - (uintptr_t)place) >> 2);
    case R_AARCH64_ADR_PREL_PG_HI21:
        return set_field(place, 29, 2, pages) && set_field(place, 5, 19, pages >> 2);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
        return set_field(place, 10, 12, within_page);
    case R_AARCH64_LDST16_ABS_LO12_NC:
        return set_field(place, 10, 12, within_page >> 1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
        return set_field(place, 10, 12, within_page >> 2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
        return set_field(place, 10, 12, within_page >> 3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
        return set_field(place, 10, 12, within_page >> 4);
    default:
        return false;
    }
}

int rp_machine_has_dots(void) {
    return false;
}

void rp_machine_pause(void) {
    __asm__ volatile("isb");
}

rp_float_mode rp_float_mode_reset(void) {
    rp_float_mode previous = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(previous));
    rp_float_mode_restore(0);
    return previous;
}

void rp_float_mode_restore(rp_float_mode previous) {
    __asm__ volatile("msr fpcr, %0" : : "r"(previous));
}

#else
#error "Reprise runs on x86-64 and aarch64"
#endif
