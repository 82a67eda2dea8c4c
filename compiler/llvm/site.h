/* A site is a place in the loop nest: the axes that have a position there, and the values of the
 * instructions that have been emitted for it. An instruction is emitted at the outermost site where
 * its inputs are known, so nothing is computed in a loop that it does not depend on. */
#ifndef RP_COMPILER_LLVM_SITE_H
#define RP_COMPILER_LLVM_SITE_H

#include "compiler/llvm/builder.h"

typedef struct site {
    ref positions[RP_MAX_AXES]; /* of the first lane; NULL for an axis that is not entered yet */
    int vector_axis;            /* -1 if there is none. What depends on it is a vector. */
    int lanes;
    ref tail;           /* the lanes that exist, or NULL if all do */
    ref *values;        /* by instruction; NULL until it is emitted */
    const bool *wanted; /* by instruction; NULL for all */
} site;

site outermost_site(builder *b);
/* A copy, whose later values its parent does not see. */
site inner_site(builder *b, const site *parent);

/* Emits what is wanted and can be known, except stores and instructions that combine positions. */
void evaluate(builder *b, site *s);
/* The instruction's value, with the site's lanes. */
ref vector_at(builder *b, const site *s, uint32_t instruction);

/* Emits the wanted stores that depend on one of `axes`, or else those that depend on none. */
void emit_stores(builder *b, const site *s, uint32_t axes, bool depends);

/* The index of a load's or a store's first lane, without what depends on the axes in `ignored`. */
ref index_at(builder *b, const site *s, const rp_instruction *access, uint32_t ignored);
ref address_at(builder *b, const site *s, const rp_instruction *access);

#endif
