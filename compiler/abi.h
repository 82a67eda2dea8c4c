/* The version of all that stored code and the engine must agree on. A bundle runs under any build
 * with the same number, whatever its compiler would make today. Raise it with any change to:
 *
 * - a plan's bytes (plan.c), or what the engine makes of a field;
 * - how a kernel is called: rp_kernel_function, the order of its words, the alignment of buffers
 *   and scratch, and on a GPU the parameter block and the launch geometry;
 * - the symbols and relocations that a loader offers, or the libraries that a plan calls;
 * - what the name of a target promises about the machine.
 *
 * A new symbol needs no new number: older code never asks for it, and an older loader refuses it.
 *
 * The bundle in tests/data is run for as long as its number is this one. */
#ifndef RP_COMPILER_ABI_H
#define RP_COMPILER_ABI_H

#define RP_PLAN_ABI 1

#endif
