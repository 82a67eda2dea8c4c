#include "engine/replay_ranks.h"

#include "base/forever.h"
#include "engine/collective/joint_run.h"
#include "engine/session_ranks.h"

rp_status rp_replay_join_ranks(rp_session_replay *replay) {
    rp_status first = RP_OK;
    for (uint32_t slot = 0; slot < rp_slot_count(replay, RP_SLOT_COMMUNICATOR); slot++) {
        rp_rank *rank = NULL;
        rp_status status = RP_OK;
        if (replay->bound[RP_SLOT_COMMUNICATOR][slot]) {
            status = rp_session_find_rank(replay->session,
                                          replay->values[RP_SLOT_COMMUNICATOR][slot], &rank);
        }
        status = rank ? rp_joint_run_join(replay->joint, slot, rank) : status;
        first = rp_status_first(first, status);
    }
    return first;
}

rp_status rp_replay_check_ranks(const rp_session_replay *replay) {
    for (rp_slot_kind kind = 0; kind < RP_OPERAND_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_slot_count(replay, kind); index++) {
            const rp_claim *claim = replay->operands[kind][index].claim;
            RP_TRY(claim ? rp_claim_report(claim) : RP_OK);
        }
    }
    return rp_joint_run_check(replay->joint, &replay->variants.items[0]->sizes);
}

static void give_up_memory(rp_session_replay *replay) {
    for (rp_slot_kind kind = 0; kind < RP_TENSOR_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_slot_count(replay, kind); index++) {
            const rp_stored_tensor *tensor = rp_slot_tensor(replay, kind, index);
            rp_allocation_keep_forever(tensor ? tensor->allocation : NULL);
        }
    }
    rp_keep_forever(replay->session->workspace);
    replay->session->workspace = NULL;
}

rp_status rp_replay_part_from_ranks(rp_session_replay *replay, rp_status status) {
    status = rp_joint_run_conclude(replay->joint, status);
    if (rp_joint_run_lends_buffers(replay->joint)) {
        give_up_memory(replay);
    }
    return status;
}
