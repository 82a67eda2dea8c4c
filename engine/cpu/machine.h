/* All that the CPU engine knows about the instruction set that it runs on. */
#ifndef RP_ENGINE_CPU_MACHINE_H
#define RP_ENGINE_CPU_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* Its number in an ELF header. */
extern const uint16_t rp_machine_number;

/* Writes code that jumps to `destination`, however far that is. */
#define RP_JUMP_BYTES 16
void rp_machine_write_jump(uint8_t *place, uintptr_t destination);

/* Makes the four bytes at `place` refer to `address`. False for an unknown kind of relocation. */
bool rp_machine_relocate(uint32_t kind, uint8_t *place, uintptr_t address);

/* Whether it has dot products of bf16 that are faster than its multiply-adds of f32. */
int rp_machine_has_dots(void);

/* Tells the core that the thread is in a waiting loop. */
void rp_machine_pause(void);

/* The thread's floating-point mode: rounding, traps and the flushing of subnormals. Kernels run in
 * the standard one, whatever the application has set. */
typedef uint64_t rp_float_mode;
rp_float_mode rp_float_mode_reset(void);
void rp_float_mode_restore(rp_float_mode previous);

#endif
