/* A profile with all that it is made from. profile.c measures, profile_kernels.c and
 * profile_memory.c work out the figures, and a file for each format shows them. */
#ifndef RP_CAPTURE_PROFILE_H
#define RP_CAPTURE_PROFILE_H

#include "capture/replay.h"
#include "reprise/profile.h"

/* What the analysis adds to an rp_timed_launch. */
typedef struct rp_launch_profile {
    uint32_t kernel; /* its position among the profile's; RP_NONE for a launch of another graph */
    const char *chief_op;
} rp_launch_profile;

typedef struct rp_full_profile {
    rp_profile public;
    rp_arena arena;
    rp_timings *timings; /* of `steps` steps */
    rp_launch_profile *launches;
} rp_full_profile;

/* Both run under the guard of the profile's arena, in this order, once the steps are measured. */
RP_MUST_USE rp_status rp_profile_kernels(rp_full_profile *profile, const rp_graph *graph);
void rp_profile_memory(rp_full_profile *profile, const rp_replay *replay);

/* Whether an event belongs to the profile, and not to what another thread ran meanwhile. */
bool rp_profile_has_event(const rp_full_profile *profile, const rp_timed_event *event);
bool rp_profile_has_plan(const rp_full_profile *profile, uint32_t plan);

/* One more than the highest track of any launch. */
uint32_t rp_profile_track_count(const rp_full_profile *profile);
const char *rp_profile_track_word(const rp_full_profile *profile);

/* The parts of a split, in the order in which a step meets them. */
#define RP_SPLIT_PARTS 5
extern const char *const rp_split_names[RP_SPLIT_PARTS];
double rp_split_part(const rp_step_split *split, int part);

/* "1.5 MiB" */
typedef struct rp_size_text {
    char text[40];
} rp_size_text;
rp_size_text rp_size_format(uint64_t bytes);
/* "4 x 1.5 MiB" */
rp_size_text rp_value_size_format(const rp_live_value *value);

/* Appends "a, b and 3 more", with up to `most` of the texts. */
void rp_print_some(rp_writer *text, rp_texts texts, size_t most);

/* These run in the C locale. */
void rp_profile_print_table(const rp_full_profile *full, rp_writer *text);
void rp_profile_print_json(const rp_full_profile *full, rp_writer *text);
void rp_profile_print_trace(const rp_full_profile *profile, rp_writer *text);
void rp_profile_print_html(const rp_full_profile *full, rp_writer *page);

#endif
