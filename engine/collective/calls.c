#include "engine/collective/calls.h"

#include "base/text.h"
#include "engine/custom.h"
#include "reprise/communicator.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    LIST_ENTRY(entry) link;
    uint32_t number;
    rp_rank_handler handler;
    void *context;
    size_t calls; /* under way */
} entry;

/* The lock guards the list and the counts, and is never held while a handler runs. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, entry) entries;

static entry *find(uint32_t number) {
    entry *found = LIST_FIRST(&entries);
    while (found && found->number != number) {
        found = LIST_NEXT(found, link);
    }
    return found;
}

static rp_status no_handler(uint32_t number) {
    return rp_fail(RP_NOT_FOUND, "no handler is registered as %" PRIu32, number);
}

rp_status rp_rank_handler_register(uint32_t number, rp_rank_handler handler, void *context) {
    RP_REQUIRE(handler);
    entry *added = malloc(sizeof *added);
    if (!added) {
        return rp_out_of_memory();
    }
    *added = (entry){.number = number, .handler = handler, .context = context};
    pthread_mutex_lock(&lock);
    bool taken = find(number);
    if (!taken) {
        LIST_INSERT_HEAD(&entries, added, link);
    }
    pthread_mutex_unlock(&lock);
    free(taken ? added : NULL);
    return taken ? rp_fail(RP_INVALID_ARGUMENT, "a handler is registered as %" PRIu32 " already",
                           number)
                 : RP_OK;
}

rp_status rp_rank_handler_unregister(uint32_t number) {
    RP_TRY(rp_refuse_handlers());
    pthread_mutex_lock(&lock);
    entry *removed = find(number);
    if (removed) {
        LIST_REMOVE(removed, link);
    }
    while (removed && removed->calls > 0) {
        pthread_cond_wait(&returned, &lock);
    }
    pthread_mutex_unlock(&lock);
    rp_status status = removed ? RP_OK : no_handler(number);
    free(removed);
    return status;
}

static rp_status run_handler(rp_rank_call call, void **out_reply, size_t *out_size) {
    pthread_mutex_lock(&lock);
    entry *found = find(call.number);
    if (found) {
        found->calls++;
    }
    pthread_mutex_unlock(&lock);
    if (!found) {
        return no_handler(call.number);
    }
    call.context = found->context;
    rp_handler_enter();
    rp_status status = rp_handler_leave(found->handler(&call, out_reply, out_size));
    pthread_mutex_lock(&lock);
    found->calls--;
    pthread_cond_broadcast(&returned);
    pthread_mutex_unlock(&lock);
    return status || *out_reply || *out_size == 0
               ? status
               : rp_fail(RP_INVALID_ARGUMENT, "the handler's reply has a size, but is NULL");
}

static rp_status post(rp_mailbox *mailbox, int peer, rp_letter_head head, rp_bytes body) {
    rp_letter *letter = NULL;
    RP_TRY(rp_letter_create(peer, head, body.size, &letter));
    if (body.size > 0) {
        memcpy(letter->body, body.data, body.size);
    }
    return rp_mailbox_post(mailbox, letter);
}

static void answer(rp_mailbox *mailbox, const rp_letter *call) {
    void *reply = NULL;
    size_t size = 0;
    rp_letter_head head = {.kind = RP_LETTER_REPLY, .tag = call->head.tag};
    rp_status status = run_handler((rp_rank_call){call->head.code, call->peer, mailbox->seat.rank,
                                                  call->body, call->size, NULL},
                                   &reply, &size);
    status = status ? status : post(mailbox, call->peer, head, (rp_bytes){reply, size});
    if (status) {
        const char *text = rp_status_message(status);
        head.code = rp_status_code(status);
        rp_status_free(
            post(mailbox, call->peer, head, (rp_bytes){(const uint8_t *)text, strlen(text)}));
    }
    rp_status_free(status);
    free(reply);
}

void *rp_answer_calls(void *mailbox) {
    for (rp_letter *call = NULL; (call = rp_mailbox_next_call(mailbox)); free(call)) {
        answer(mailbox, call);
    }
    return NULL;
}

static rp_status open_reply(const rp_letter *reply, rp_array *out_reply) {
    if (reply->head.code != RP_CODE_OK) {
        return rp_fail(reply->head.code, "rank %d: %.*s", reply->peer,
                       (int)rp_printable_length(reply->body, reply->size), reply->body);
    }
    RP_TRY(rp_array_create(RP_U8, RP_SHAPE((rp_dim)reply->size), out_reply));
    memcpy(out_reply->data, reply->body, reply->size);
    return RP_OK;
}

rp_status rp_rank_call_peer(rp_rank *rank, int peer, uint32_t number, rp_bytes data,
                            const atomic_bool *abandoned, rp_array *out_reply) {
    rp_mailbox *mailbox = &rank->mailbox;
    rp_receipt receipt = {.peer = peer, .wanted = {.kind = RP_LETTER_REPLY, .tag = ++rank->calls}};
    rp_mailbox_expect(mailbox, &receipt);
    rp_status status =
        post(mailbox, peer, (rp_letter_head){RP_LETTER_CALL, number, 0, receipt.wanted.tag}, data);
    if (status) {
        rp_mailbox_withdraw(mailbox, &receipt);
        return status;
    }
    rp_letter *reply = NULL;
    RP_TRY(rp_mailbox_collect(mailbox, &receipt, abandoned, &reply));
    status = open_reply(reply, out_reply);
    free(reply);
    return status;
}
