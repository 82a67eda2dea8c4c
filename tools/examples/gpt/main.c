/* Trains a byte-level transformer on a text file, scores it, and has it write. Three graphs share
 * one set of weights on the device: the training step, the scorer and the sampler. */
#include "common/options.h"
#include "common/progress.h"
#include "common/report.h"
#include "common/timing.h"
#include "examples/gpt/checkpoint.h"
#include "examples/gpt/sampler.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

static const char command[] = "train-gpt";

typedef struct settings {
    const char *file;
    const char *device;
    const char *checkpoint;
    const char *prompt;
    bool resume;
    course course; /* for a resumed run, 0 stands for what the checkpoint has */
    int64_t steps;
    int64_t save_every;
    int64_t length;
    sampling sampling;
    bool json;
} settings;

typedef struct job {
    corpus text;
    trainer trainer;
    int64_t resumed_steps;
    double step_ms; /* the mean after the first step, which compiles */
    double loss;
    double bigram_loss;
    char *sample;
    double cache_difference;
} job;

static rp_status train(const settings *chosen, job *work) {
    trainer *t = &work->trainer;
    double start_ms = 0;
    while (t->course.steps < chosen->steps) {
        RP_TRY(trainer_step(t, &work->text));
        int64_t step = t->course.steps;
        int64_t timed_steps = step - work->resumed_steps - 1;
        if (timed_steps == 0) {
            RP_TRY(rp_device_sync(t->device));
            start_ms = now_ms();
        } else if (step == chosen->steps) {
            RP_TRY(rp_device_sync(t->device));
            work->step_ms = (now_ms() - start_ms) / (double)timed_steps;
        }
        if (chosen->checkpoint && (step == chosen->steps || step % chosen->save_every == 0)) {
            RP_TRY(checkpoint_save(t, chosen->checkpoint));
        }
        if (progress_due()) {
            double loss = 0;
            RP_TRY(rp_replay_item(t->step, "loss", &loss));
            progress_draw(step, chosen->steps, "loss %.3f", loss);
        }
    }
    return RP_OK;
}

/* The model may write any byte, but JSON takes only UTF-8, and a terminal obeys control codes. */
static void make_printable(char *text, size_t size) {
    setlocale(LC_CTYPE, "C.UTF-8");
    for (size_t i = 0; i < size;) {
        wchar_t letter = 0;
        size_t length = mbrtowc(&letter, text + i, size - i, &(mbstate_t){0});
        bool is_layout = letter == '\t' || letter == '\n' || strncmp(text + i, "\r\n", 2) == 0;
        if (length <= size - i && (is_layout || iswprint((wint_t)letter))) {
            i += length;
        } else {
            text[i++] = '?';
        }
    }
}

static rp_status sample(const settings *chosen, job *work) {
    size_t given = chosen->prompt ? strlen(chosen->prompt) : 1;
    size_t size = given + (size_t)chosen->length;
    work->sample = calloc(size + 1, 1);
    if (!work->sample) {
        return out_of_memory();
    }
    memcpy(work->sample, chosen->prompt ? chosen->prompt : (char *)work->text.bytes, given);
    RP_TRY(sample_text(&work->trainer, chosen->sampling, (uint8_t *)work->sample, (int64_t)given,
                       (int64_t)size, &work->cache_difference));
    make_printable(work->sample, size);
    return RP_OK;
}

static rp_status report(const settings *chosen, const job *work) {
    const trainer *t = &work->trainer;
    uint64_t compiled = 0;
    RP_TRY(rp_device_counter(t->device, RP_COUNTER_KERNELS_COMPILED, &compiled));
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(t->graph));
    bool checked = chosen->sampling.check_cache;
    if (chosen->json) {
        return print_json(
            json_pack("{s:o, s:f, s:I, s:I, s:s, s:I, s:f, s:o*, s:s}", "held_out_loss",
                      json_from_double(work->loss), "bigram_loss", work->bigram_loss, "steps",
                      (json_int_t)t->course.steps, "resumed_steps", (json_int_t)work->resumed_steps,
                      "graph_id", id.text, "kernels_compiled", (json_int_t)compiled, "mean_step_ms",
                      work->step_ms, "cache_difference",
                      checked ? json_real(work->cache_difference) : NULL, "sample", work->sample));
    }
    printf("graph             %s\n", id.text);
    printf("held-out loss     %.3f nats per byte after %" PRId64 " steps\n", work->loss,
           t->course.steps);
    printf("bigram's loss     %.3f\n", work->bigram_loss);
    if (work->resumed_steps > 0) {
        printf("resumed           after %" PRId64 " steps\n", work->resumed_steps);
    }
    if (work->step_ms > 0) {
        printf("time per step     %.3f ms\n", work->step_ms);
    }
    printf("kernels compiled  %" PRIu64 "\n", compiled);
    if (checked) {
        printf("cached logits     within %.2g of the uncached ones\n", work->cache_difference);
    }
    if (chosen->length > 0) {
        printf("\n%s\n", work->sample);
    }
    return RP_OK;
}

static rp_status run(const settings *chosen, job *work) {
    trainer *t = &work->trainer;
    t->course = chosen->course;
    RP_TRY(chosen->resume ? checkpoint_read_course(chosen->checkpoint, &t->course) : RP_OK);
    work->resumed_steps = t->course.steps;
    RP_TRY(t->course.steps < chosen->steps ? check_can_save(chosen->checkpoint) : RP_OK);
    RP_TRY(corpus_load(chosen->file, t->course.size.context, &work->text));
    RP_TRY(trainer_start(t, chosen->device));
    RP_TRY(chosen->resume ? rp_replay_load_state(t->step, chosen->checkpoint) : RP_OK);

    RP_TRY(train(chosen, work));
    RP_TRY(trainer_held_out_loss(t, &work->text, &work->loss));
    RP_TRY(corpus_bigram_loss(&work->text, &work->bigram_loss));
    RP_TRY(sample(chosen, work));
    progress_clear();
    return report(chosen, work);
}

/* Checks the sizes that were given. Unless a checkpoint has the others, they get their defaults. */
static void settle_sizes(course *plan, bool resume) {
    gpt_size *size = &plan->size;
    const struct {
        const char *name;
        int64_t *value;
        int64_t usual;
        int most;
    } sizes[] = {
        {"--layers", &size->layers, gpt_default_size.layers, GPT_MAX_LAYERS},
        {"--heads", &size->heads, gpt_default_size.heads, GPT_MAX_EXTENT},
        {"--width", &size->width, gpt_default_size.width, GPT_MAX_EXTENT},
        {"--context", &size->context, gpt_default_size.context, GPT_MAX_EXTENT},
        {"--batch", &plan->batch, GPT_DEFAULT_BATCH, GPT_MAX_EXTENT},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (*sizes[i].value > sizes[i].most) {
            usage_error(command, "%s is at most %d", sizes[i].name, sizes[i].most);
        }
        if (!resume && *sizes[i].value == 0) {
            *sizes[i].value = sizes[i].usual;
        }
    }
    if (size->heads > 0 && size->width % size->heads != 0) {
        usage_error(command, "--heads %" PRId64 " does not divide --width %" PRId64, size->heads,
                    size->width);
    }
}

static settings parse(int argc, char **argv) {
    settings chosen = {.device = "cpu", .steps = 1000, .save_every = 500, .length = 400};
    gpt_size *size = &chosen.course.size;
    const char *temperature = "0.8";
    int64_t seed = 1;
    const option options[] = {
        {"--device", "D", "cpu (the default), cuda:N, reference or ws://HOST:PORT",
         .text = &chosen.device},
        {"--steps", "N", "in all, a checkpoint's included (1000)", .number = &chosen.steps},
        {"--layers", "N", "transformer blocks (4)", .number = &size->layers, .least = 1},
        {"--heads", "N", "attention heads (4)", .number = &size->heads, .least = 1},
        {"--width", "N", "numbers for each byte (128)", .number = &size->width, .least = 1},
        {"--context", "N", "bytes that the model sees (64)", .number = &size->context, .least = 1},
        {"--batch", "N", "contexts in a step (12)", .number = &chosen.course.batch, .least = 1},
        {"--seed", "N", "for the weights, the batches and the sample (1)", .number = &seed},
        {"--checkpoint", "F", "resume from F if it exists, and save to it",
         .text = &chosen.checkpoint},
        {"--save-every", "N", "steps between saves (500)", .number = &chosen.save_every,
         .least = 1},
        {"--prompt", "TEXT", "the sample's start (the file's first byte)", .text = &chosen.prompt},
        {"--length", "N", "bytes to sample (400)", .number = &chosen.length},
        {"--temperature", "T", "0 takes the likeliest byte (0.8)", .text = &temperature},
        {"--check-cache", NULL, "compare the sample's logits with uncached ones",
         .flag = &chosen.sampling.check_cache},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Trains a byte-level transformer on a text file, and samples text from it.",
        .example = "train-gpt book.txt --checkpoint book.safetensors --prompt 'It was'",
        .options = options,
        .operand_name = "FILE",
        .operand = &chosen.file,
    };
    parse_options(command, &syntax, argc, argv);
    double *heat = &chosen.sampling.temperature;
    if (!parse_real(temperature, heat) || !isfinite(*heat) || *heat < 0) {
        usage_error(command, "--temperature needs a number of at least 0, not \"%s\"", temperature);
    }
    if (chosen.length > INT32_MAX) {
        usage_error(command, "--length is at most %d", INT32_MAX);
    }
    if (chosen.sampling.check_cache && chosen.length == 0) {
        usage_error(command, "--check-cache needs a --length of at least 1");
    }
    chosen.course.generator = seed;
    chosen.sampling.seed = (uint64_t)seed;
    /* With no step to take, a missing checkpoint is a mistake rather than a fresh start. */
    chosen.resume =
        chosen.checkpoint && (chosen.steps == 0 || access(chosen.checkpoint, F_OK) == 0);
    settle_sizes(&chosen.course, chosen.resume);
    return chosen;
}

int main(int argc, char **argv) {
    settings chosen = parse(argc, argv);
    job work = {0};
    rp_status status = run(&chosen, &work);
    progress_clear();
    free(work.sample);
    trainer_release(&work.trainer);
    corpus_release(&work.text);
    return finish(command, status);
}
