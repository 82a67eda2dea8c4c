#include "tests/fuzz/campaign.h"

#include "tests/fuzz/shrink.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CASES_IN_A_CHILD = 200, /* so that loading the compiler is rare, and its cache stays small */
    SECONDS_FOR_A_CASE = 300,
    SECONDS_TO_SHRINK = 90,
};

typedef struct finding {
    uint64_t seed;
    progress progress;
    char message[1024];
} finding;

/* Shared with the child, which writes it. */
typedef struct board {
    finding finding;
    bool cannot_open;
    tally tally;
} board;

typedef struct worker {
    const campaign *plan;
    board *board;
    char cache_path[4096];
    rp_cache *cache;
    rp_backend *backends[MAX_SUBJECTS][2];

    /* The job: one program of a given case, or else all programs of a run of seeds. */
    const fuzz_case *given;
    progress program;
    uint64_t seed;
    uint64_t count;
} worker;

/* The two back ends share a cache, so the second runs what the first has compiled. */
static rp_status try_program(worker *w, const judge *j, int index, bool generic) {
    const subject *s = &w->plan->subjects[index];
    *j->progress = (progress){.subject = index, .generic = generic, .threads = 1};
    for (int k = 0; k < 2 && !w->backends[index][1]; k++) {
        rp_device_options options = {.size = sizeof options, .threads = k + 1, .target = s->target};
        rp_status status = s->open(0, &options, w->cache, &w->backends[index][k]);
        w->board->cannot_open = status != RP_OK;
        RP_TRY(status);
    }
    return judge_program(j, w->backends[index], generic);
}

static rp_status try_all_programs(worker *w, const judge *j, uint64_t seed) {
    RP_TRY(judge_encoding(j));
    RP_TRY(try_program(w, j, 0, false));
    if (j->c->varying) {
        RP_TRY(try_program(w, j, 0, true));
    }
    for (int i = 1; i < w->plan->subject_count; i++) {
        RP_TRY(try_program(w, j, i, j->c->varying && (seed + (uint64_t)i) % 2));
    }
    judge_tally(j, &w->board->tally);
    return RP_OK;
}

static rp_status try_case(worker *w, uint64_t seed) {
    w->board->finding = (finding){.seed = seed, .progress.subject = -1};
    alarm(SECONDS_FOR_A_CASE);
    fuzz_case *generated = w->given ? NULL : case_generate(seed);
    judge j;
    judge_begin(&j, w->given ? w->given : generated, &w->board->finding.progress);
    rp_status status = w->given ? try_program(w, &j, w->program.subject, w->program.generic)
                                : try_all_programs(w, &j, seed);
    judge_end(&j);
    case_release(generated);
    return status;
}

static _Noreturn void work(worker *w) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    w->cache = rp_cache_open(w->cache_path, RP_CACHE_DEFAULT_LIMIT);
    for (uint64_t i = 0; i < w->count; i++) {
        rp_status status = try_case(w, w->seed + i);
        if (status) {
            snprintf(w->board->finding.message, sizeof w->board->finding.message, "%s",
                     rp_status_message(status));
            _exit(1);
        }
    }
    for (int i = 0; i < 2 * w->plan->subject_count; i++) {
        rp_backend *backend = w->backends[i / 2][i % 2];
        if (backend) {
            backend->api->close(backend);
        }
    }
    rp_cache_close(w->cache);
    _exit(0);
}

static void remove_cache(const worker *w) {
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < RP_COUNT_OF(suffixes); i++) {
        char path[sizeof w->cache_path + 8];
        snprintf(path, sizeof path, "%s%s", w->cache_path, suffixes[i]);
        unlink(path);
    }
}

static void must_succeed(bool succeeded, const char *call) {
    must(succeeded ? RP_OK : rp_fail(RP_IO_ERROR, "%s: %s", call, strerror(errno)));
}

/* Does the worker's job in a child. If it fails, the board has the finding. */
static bool child_fails(worker *w) {
    fflush(NULL);
    pid_t child = fork();
    must_succeed(child >= 0, "fork");
    if (child == 0) {
        work(w);
    }
    int status = 0;
    must_succeed(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child, "waitpid");
    remove_cache(w);
    finding *found = &w->board->finding;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
        snprintf(found->message, sizeof found->message, "no end after %d seconds",
                 SECONDS_FOR_A_CASE);
    } else if (WIFSIGNALED(status)) {
        snprintf(found->message, sizeof found->message, "crash: %s", strsignal(WTERMSIG(status)));
    } else if (status != 0 && !found->message[0]) {
        snprintf(found->message, sizeof found->message, "crash: exit %d", WEXITSTATUS(status));
    }
    return status != 0;
}

typedef struct investigation {
    worker *worker;
    finding latest; /* for the smallest case that has failed */
} investigation;

static bool still_fails(void *context, const fuzz_case *c) {
    investigation *inquiry = context;
    worker *w = inquiry->worker;
    w->given = c;
    bool fails = child_fails(w) && w->board->finding.progress.subject >= 0;
    w->given = NULL;
    if (fails) {
        inquiry->latest = w->board->finding;
    }
    return fails;
}

static void print_sizes(FILE *report, const rp_ir *ir, const trial *t, unsigned varying) {
    for (rp_slot_kind kind = RP_SLOT_DIM; kind <= RP_SLOT_RANGE; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            bool is_dim = kind == RP_SLOT_DIM;
            fprintf(report, ", %s = %" PRId64 "%s", ir->slots[kind].items[i].name,
                    (is_dim ? t->dims : t->starts)[i],
                    is_dim && rp_has_bit(varying, (int)i) ? " (varies)" : "");
        }
    }
}

static void describe(const campaign *plan, const fuzz_case *c, const finding *found) {
    const progress *p = &found->progress;
    char *listing = NULL;
    must(rp_graph_to_text(c->graph, &listing));
    fprintf(plan->report, "%s\nseed %" PRIu64 ", target %s, %s program, %d thread%s, run %d of %d",
            listing, found->seed, plan->subjects[p->subject].target,
            p->generic ? "generic" : "specialised", p->threads, p->threads == 1 ? "" : "s",
            p->trial + 1, c->trial_count);
    print_sizes(plan->report, c->graph->ir, &c->trials[p->trial], p->generic ? c->varying : 0);
    fprintf(plan->report, "\n%s\n", found->message);
    rp_free(listing);
}

static void save(const campaign *plan, const fuzz_case *c, const finding *found) {
    char path[4096];
    snprintf(path, sizeof path, "%s/fuzz-%" PRIu64 ".rpg", plan->folder, found->seed);
    mkdir(plan->folder, 0777);
    rp_status status = case_save(c, &c->trials[found->progress.trial], path);
    fprintf(plan->report, "%s %s\n\n", status ? "not saved:" : "saved as",
            status ? rp_status_message(status) : path);
    rp_status_free(status);
}

static void investigate(worker *w) {
    investigation inquiry = {w, w->board->finding};
    const finding *found = &inquiry.latest;
    FILE *report = w->plan->report;
    fprintf(report, "seed %" PRIu64 " fails: %s\n", found->seed, found->message);
    if (found->progress.subject < 0) {
        fprintf(report, "That was before any back end was called.\n");
        return;
    }
    uint64_t first_in_child = w->seed;
    w->program = found->progress;
    w->seed = found->seed;
    w->count = 1;
    fuzz_case *c = case_generate(found->seed);
    if (still_fails(&inquiry, c)) {
        c = case_shrink(c, still_fails, &inquiry, SECONDS_TO_SHRINK);
    } else {
        fprintf(report, "It passes alone; its process began with seed %" PRIu64 ".\n",
                first_in_child);
    }
    describe(w->plan, c, found);
    save(w->plan, c, found);
    case_release(c);
}

static int run_all(worker *w) {
    const campaign *plan = w->plan;
    int failures = 0;
    for (uint64_t done = 0; done < plan->count && (failures == 0 || plan->keeps_going);) {
        w->seed = plan->seed + done;
        w->count = plan->count - done < CASES_IN_A_CHILD ? plan->count - done : CASES_IN_A_CHILD;
        bool fails = child_fails(w);
        const finding *last = &w->board->finding;
        if (w->board->cannot_open) {
            fprintf(plan->report, "target %s: %s\n", plan->subjects[last->progress.subject].target,
                    last->message);
            return failures + 1;
        }
        done = last->seed - plan->seed + 1;
        if (fails) {
            failures++;
            investigate(w);
        }
    }
    return failures;
}

int campaign_run(const campaign *plan, tally *out_tally) {
    worker w = {.plan = plan};
    w.board =
        mmap(NULL, sizeof *w.board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must_succeed(w.board != MAP_FAILED, "mmap");
    char folder[sizeof w.cache_path - 16];
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/reprise-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    must_succeed(mkdtemp(folder), folder);
    snprintf(w.cache_path, sizeof w.cache_path, "%s/cache.db", folder);

    int failures = run_all(&w);
    *out_tally = w.board->tally;
    rmdir(folder);
    munmap(w.board, sizeof *w.board);
    return failures;
}
