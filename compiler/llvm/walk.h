/* Loops over some of a kernel's axes, taken as one in row-major order. */
#ifndef RP_COMPILER_LLVM_WALK_H
#define RP_COMPILER_LLVM_WALK_H

#include "compiler/llvm/site.h"

/* Positions from `begin` up to `end`, with what is known of them before they are. */
typedef struct span {
    uint32_t axes;
    ref begin;
    ref end;
    int64_t grain;   /* both are multiples of it */
    int64_t longest; /* INT64_MAX if nothing is known */
    bool is_whole;
} span;

span whole_span(builder *b, uint32_t axes);
/* The piece of `outer` that starts at `begin`, a multiple of `chunk` into it. */
span piece_of(builder *b, span outer, ref begin, int64_t chunk);
/* If the piece is sure to lie in one run of its innermost axis, places the site on the others and
 * gives the piece of that axis, which is quicker to walk. Else gives it as it is. */
span narrow_to_run(builder *b, site *s, span piece);
/* How many pieces of that size it has. */
ref count_pieces(builder *b, span outer, int64_t chunk);

/* Gives the axes the coordinates of one position. */
void place(builder *b, site *s, uint32_t axes, ref position);

/* Makes the innermost of the axes the vector axis. `count` lanes exist, or all if it is NULL. */
void widen(builder *b, site *s, uint32_t axes, int lanes, ref count);

/* A loop over no more than `longest` positions, without a back edge if that is one step. */
block begin_steps(builder *b, ref begin, ref end, int64_t step, int64_t longest);

typedef struct walk {
    site site; /* evaluated as far as it can be */
    ref position;

    rp_lanes lanes;
    site outer;
    block loops[RP_MAX_AXES];
    int depth;
    span run;   /* along the innermost axis */
    ref origin; /* the position where that axis is 0 */
    block strip;
} walk;

#define SCALAR ((rp_lanes){1, 1})

walk begin_walk(builder *b, const site *parent, span over, rp_lanes lanes);
bool next_strip(builder *b, walk *w);

/* The C statement that follows emits the body, once for each width of vector that the walk needs.
 * With more than one lane, the innermost axis becomes the vector axis. */
#define WALK(b, name, parent, over, lanes)                                                         \
    for (walk name = begin_walk(b, parent, over, lanes); next_strip(b, &(name));)

/* The entry points of the generators: each emits one task, given its piece of each cut. */
void emit_loop_task(builder *b, const site *outer, const span *pieces);
void emit_contraction_task(builder *b, const site *outer, const span *pieces);
void emit_attention_task(builder *b, const site *outer, const span *pieces);

/* Emits the body of a sort for one row. */
void emit_sort(builder *b, const site *row);

#endif
