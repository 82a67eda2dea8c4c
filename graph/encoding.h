/* The .rpg format (docs/formats.md). Private to graph/. Both run under the arena's guard. */
#ifndef RP_GRAPH_ENCODING_H
#define RP_GRAPH_ENCODING_H

#include "base/bytes.h"
#include "graph/ir.h"

#define RP_GRAPH_MAGIC "\x89RPG"
#define RP_GRAPH_FORMAT_VERSION 1
#define RP_GRAPH_HEADER_BYTES 16 /* magic, u32 version, u64 size of the file */

/* Writes the live part of `ir` in its one canonical form, and returns the size of the structure,
 * which follows the header. `arena` is for scratch. */
size_t rp_graph_write(const rp_ir *ir, rp_arena *arena, rp_writer *file);

/* Verifies `file` while it adds its content to the empty `ir`. */
RP_MUST_USE rp_status rp_graph_read(rp_bytes file, rp_ir *ir);

#endif
