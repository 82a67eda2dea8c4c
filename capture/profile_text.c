/* A profile as text: the choice of a format, what the formats share, and the table. */
#include "capture/profile.h"

#include "base/arithmetic.h"
#include "base/file.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

const char *const rp_split_names[] = {"compile", "upload", "network", "queue", "compute"};

double rp_split_part(const rp_step_split *split, int part) {
    const double parts[RP_SPLIT_PARTS] = {split->compile_ms, split->upload_ms, split->network_ms,
                                          split->queue_ms, split->compute_ms};
    return parts[part];
}

rp_size_text rp_size_format(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = bytes ? rp_highest_bit(bytes) / 10 : 0;
    rp_size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0,
             (double)bytes / (double)(UINT64_C(1) << 10 * unit), units[unit]);
    return size;
}

rp_size_text rp_value_size_format(const rp_live_value *value) {
    rp_size_text one = rp_size_format(value->bytes);
    rp_size_text all;
    snprintf(all.text, sizeof all.text, "%u x %.20s", value->count, one.text);
    return value->count > 1 ? all : one;
}

void rp_print_some(rp_writer *text, rp_texts texts, size_t most) {
    for (size_t i = 0; i < texts.count && i < most; i++) {
        rp_print(text, "%s%s", i ? ", " : "", texts.items[i]);
    }
    if (texts.count > most) {
        rp_print(text, " and %zu more", texts.count - most);
    }
}

uint32_t rp_profile_track_count(const rp_full_profile *profile) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < profile->timings->event_count; i++) {
        const rp_timed_event *event = &profile->timings->events[i];
        count = event->kind == RP_EVENT_LAUNCH && event->track >= count ? event->track + 1 : count;
    }
    return count;
}

const char *rp_profile_track_word(const rp_full_profile *profile) {
    return profile->timings->on_streams ? "stream" : "thread";
}

/* The table */

static void print_kernel(const rp_profile *profile, const rp_kernel_profile *kernel, int name_width,
                         rp_writer *text) {
    rp_print(text, "%9.4f %5.1f%% %6.4g %8.1f %7.1f ", kernel->ms, 100 * kernel->share,
             kernel->calls, kernel->gflops_per_s, kernel->gb_per_s);
    if (profile->no_roofline) {
        rp_print(text, "%8s", "-");
    } else {
        rp_print(text, "%7.0f%%", 100 * kernel->of_roofline);
    }
    rp_print(text, "  %-*s  ", name_width, kernel->name);
    rp_print_some(text, kernel->functions, 4);
    if (kernel->scopes.count > 0) {
        rp_print(text, " (");
        rp_print_some(text, kernel->scopes, 2);
        rp_print(text, ")");
    }
    rp_print(text, "\n");
}

static void print_kernels(const rp_profile *profile, rp_writer *text) {
    if (profile->kernel_count == 0) {
        rp_print(text, "\nthe device launched no kernels\n");
        return;
    }
    int width = 0;
    for (size_t i = 0; i < profile->kernel_count; i++) {
        width = (int)rp_max_i64(width, (int64_t)strlen(profile->kernels[i].name));
    }
    rp_print(text, "\n%9s %6s %6s %8s %7s %8s  %-*s  ops (scopes)\n", "ms", "share", "calls",
             "GFLOP/s", "GB/s", "roofline", width, "kernel");
    for (size_t i = 0; i < profile->kernel_count; i++) {
        print_kernel(profile, &profile->kernels[i], width, text);
    }
    rp_print(text, "%9.4f %5.1f%%  in all kernels\n", profile->kernel_ms,
             100 * profile->kernel_ms / profile->step.total_ms);
}

static void print_split(const rp_profile *profile, rp_writer *text) {
    rp_print(text, "\n%-8s %10s %6s %14s\n", "", "step ms", "share", "first step ms");
    for (int part = 0; part < RP_SPLIT_PARTS; part++) {
        double ms = rp_split_part(&profile->step, part);
        rp_print(text, "%-8s %10.4f %5.1f%% %14.3f\n", rp_split_names[part], ms,
                 100 * ms / profile->step.total_ms, rp_split_part(&profile->first_step, part));
    }
    rp_print(text, "%-8s %10.4f %6s %14.3f\n", "total", profile->step.total_ms, "",
             profile->first_step.total_ms);
}

static void print_memory(const rp_memory_profile *memory, rp_writer *text) {
    rp_print(text, "\npeak memory %s: inputs %s, state %s, outputs %s, workspace %s\n",
             rp_size_format(memory->peak_bytes).text, rp_size_format(memory->input_bytes).text,
             rp_size_format(memory->state_bytes).text, rp_size_format(memory->output_bytes).text,
             rp_size_format(memory->workspace_bytes).text);
    for (size_t i = 0; i < memory->value_count; i++) {
        const rp_live_value *value = &memory->values[i];
        rp_print(text, "%14s  %-12s  %s: %s\n", rp_value_size_format(value).text, value->kind,
                 value->name, value->detail);
    }
}

void rp_profile_print_table(const rp_full_profile *full, rp_writer *text) {
    const rp_profile *profile = &full->public;
    rp_print(text, "graph     %s on %s\n", rp_graph_id_format(profile->graph).text,
             profile->device);
    rp_print(text, "step      %.4f ms, the mean of %" PRIu64 "\n", profile->step.total_ms,
             profile->steps);
    if (profile->no_roofline) {
        rp_print(text, "roofline  not measured: %s\n", profile->no_roofline);
    } else {
        rp_print(text, "roofline  %.1f GFLOP/s, %.1f GB/s\n", profile->roofline.gflops_per_s,
                 profile->roofline.gb_per_s);
    }
    print_kernels(profile, text);
    print_split(profile, text);
    print_memory(&profile->memory, text);
}

/* Formats */

rp_status rp_profile_to_text(const rp_profile *profile, rp_profile_format format, char **out_text) {
    static void (*const printers[])(const rp_full_profile *, rp_writer *) = {
        [RP_PROFILE_TABLE] = rp_profile_print_table,
        [RP_PROFILE_JSON] = rp_profile_print_json,
        [RP_PROFILE_TRACE] = rp_profile_print_trace,
        [RP_PROFILE_HTML] = rp_profile_print_html,
    };
    RP_REQUIRE(profile);
    RP_REQUIRE(out_text);
    if ((unsigned)format >= RP_COUNT_OF(printers)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%u is not a format of profiles", (unsigned)format);
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        return rp_out_of_memory();
    }
    locale_t callers = uselocale(plain);
    rp_writer text = {0};
    printers[format]((const rp_full_profile *)profile, &text);
    uselocale(callers);
    freelocale(plain);
    return rp_writer_take_text(&text, out_text);
}

rp_status rp_profile_save(const rp_profile *profile, rp_profile_format format, const char *path) {
    RP_REQUIRE(path);
    char *text = NULL;
    RP_TRY(rp_profile_to_text(profile, format, &text));
    rp_status status = rp_file_write(path, &(rp_bytes){(const uint8_t *)text, strlen(text)}, 1);
    rp_free(text);
    return status;
}
