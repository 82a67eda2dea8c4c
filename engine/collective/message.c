#include "engine/collective/message.h"

#include <inttypes.h>
#include <stdlib.h>

rp_status rp_message_send(rp_rank *rank, rp_medium *medium, const rp_transfer *t, int64_t tag,
                          uint64_t turn) {
    rp_letter *letter = NULL;
    RP_TRY(rp_letter_create(t->root, (rp_letter_head){RP_LETTER_MESSAGE, t->dtype, turn, tag},
                            rp_piece_bytes(t), &letter));
    rp_status status =
        letter->size > 0 ? medium->read(medium, letter->body, t->sent, letter->size) : RP_OK;
    if (status) {
        free(letter);
        return status;
    }
    return rp_mailbox_post(&rank->mailbox, letter);
}

void rp_message_expect(rp_rank *rank, const rp_transfer *t, int64_t tag, uint64_t turn,
                       rp_receipt *out_receipt) {
    *out_receipt = (rp_receipt){.peer = t->root, .wanted = {RP_LETTER_MESSAGE, 0, turn, tag}};
    rp_mailbox_expect(&rank->mailbox, out_receipt);
}

static rp_status check_fit(const rp_rank *rank, const rp_transfer *t, const rp_letter *letter) {
    int own = rank->fabric->seat.rank;
    if (letter->head.code != t->dtype) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "ranks disagree on the dtype: rank %d sends %s, and rank %d receives %s",
                       t->root, rp_dtype_name(letter->head.code), own, rp_dtype_name(t->dtype));
    }
    if (letter->size != rp_piece_bytes(t)) {
        return rp_fail(
            RP_INVALID_ARGUMENT,
            "ranks disagree on the count: rank %d sends %zu, and rank %d receives %" PRId64,
            t->root, letter->size / rp_dtype_size(t->dtype), own, t->count);
    }
    return RP_OK;
}

rp_status rp_message_open(const rp_rank *rank, rp_medium *medium, const rp_transfer *t,
                          rp_letter *letter) {
    rp_status status = check_fit(rank, t, letter);
    if (!status && letter->size > 0) {
        status = medium->write(medium, t->received, letter->body, letter->size);
    }
    free(letter);
    return status;
}

void rp_message_send_regrets(rp_rank *rank, int peer, uint64_t turn) {
    rp_letter *letter = NULL;
    rp_status status = rp_letter_create(
        peer, (rp_letter_head){.kind = RP_LETTER_REGRETS, .turn = turn}, 0, &letter);
    if (status) {
        rp_mailbox_break(&rank->mailbox, status);
    } else {
        rp_status_free(rp_mailbox_post(&rank->mailbox, letter));
    }
}
