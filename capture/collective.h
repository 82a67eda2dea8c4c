#ifndef RP_CAPTURE_COLLECTIVE_H
#define RP_CAPTURE_COLLECTIVE_H

#include "capture/compose.h"
#include "reprise/collective.h"

/* As rp_check_operands, for an operand and a communicator. */
rp_tensor *rp_check_ranks(const char *function, rp_tensor *x, rp_tensor *ranks);

#endif
