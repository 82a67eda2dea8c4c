/* What the test tells the runner, in a file of varints:
 *
 *     [[u8] object]   scratch offset   [kernel, tasks, [argument offset], [parameter]]
 *
 * Offsets are into a second file, which the runner maps and the kernels change. */
#ifndef RP_TESTS_BUNDLE_AARCH64_SCRIPT_H
#define RP_TESTS_BUNDLE_AARCH64_SCRIPT_H

#define SCRIPT_FILE "script"
#define MEMORY_FILE "memory"
#define MEMORY_BYTES (16 << 20)

#endif
