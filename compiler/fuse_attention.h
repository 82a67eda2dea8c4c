/* The group of an attention: the op, its other results, and roots that only carry a result to
 * another order, dtype or place. The kernel writes it there at once. */
#ifndef RP_COMPILER_FUSE_ATTENTION_H
#define RP_COMPILER_FUSE_ATTENTION_H

#include "compiler/attention.h"
#include "compiler/fusion.h"
#include "compiler/index.h"

/* The root whose elements `root` holds, each once; RP_NONE if it does more than that. */
rp_value rp_carried_by(const rp_fusion *fusion, rp_value root);

/* Whether two overwrites of one tensor are sure to write different elements. */
bool rp_patches_are_apart(const rp_ir *ir, const rp_node *a, const rp_node *b);

/* The space of the op's kernel: the batch, and then an axis for each role from RP_AXIS_ROW on.
 * Gives the number of axes. */
#define RP_ATTENTION_AXES (RP_MAX_RANK - 2 + RP_AXIS_ROLES - RP_AXIS_ROW)
int rp_attention_space(const rp_ir *ir, const rp_node *attention, rp_axis *out_axes);

/* Which result a node is: the op itself, or one that picks a result of it. */
rp_part rp_result_part(const rp_ir *ir, const rp_node *node);

/* Where a part of that rank, or a member of the group, is at the `indices` of the space. */
rp_point rp_part_point(rp_body_builder *b, rp_part part, int rank, const uint32_t *indices);
rp_point rp_carried_point(rp_body_builder *b, const rp_ir *ir, rp_value member,
                          const uint32_t *indices);

#endif
