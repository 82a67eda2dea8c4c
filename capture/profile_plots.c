/* The two drawings of a profile's page. */
#include "capture/profile_html.h"

#include <math.h>

static void print_link(rp_writer *page, const rp_profile *profile, size_t kernel) {
    rp_print(page, "<a href=#k%zu class=c%u><title>", kernel, rp_kernel_colour(kernel));
    rp_html_text(page, profile->kernels[kernel].name);
}

/* The timeline */

enum {
    TIMELINE_WIDTH = 1200,
    LANE_LEFT = 60,
    LANE_WIDTH = TIMELINE_WIDTH - LANE_LEFT,
    AXIS_HEIGHT = 18,
    MOST_TICKS = 12,
};

/* The run whose time is closest to the mean, or NULL. */
static const rp_timed_event *typical_run(const rp_full_profile *profile) {
    const rp_timings *timings = profile->timings;
    const rp_timed_event *typical = NULL;
    double least = INFINITY;
    for (uint32_t i = 0; i < timings->event_count; i++) {
        const rp_timed_event *event = &timings->events[i];
        double distance =
            fabs((double)event->ns * (double)timings->runs - (double)timings->device_ns);
        if (event->kind == RP_EVENT_RUN && rp_profile_has_event(profile, event) && event->ns > 0 &&
            distance < least) {
            typical = event;
            least = distance;
        }
    }
    return typical;
}

static void print_time_axis(rp_writer *page, double ns, int bottom) {
    double tick = pow(10, floor(log10(ns / MOST_TICKS)));
    tick *= ns / tick <= 2 * MOST_TICKS ? 2 : ns / tick <= 5 * MOST_TICKS ? 5 : 10;
    bool in_ms = ns >= 1e6;
    for (int i = 0; i * tick < 0.97 * ns; i++) {
        double x = LANE_LEFT + LANE_WIDTH * i * tick / ns;
        rp_print(page,
                 "<path class=grid d=\"M%.1f 0V%d\"/>"
                 "<text x=%.1f y=%d text-anchor=middle>%g %s</text>\n",
                 x, bottom + 3, x, bottom + 14, i * tick / (in_ms ? 1e6 : 1e3),
                 in_ms ? "ms" : "µs");
    }
}

static void print_span(const rp_full_profile *profile, const rp_timed_event *run,
                       const rp_timed_event *span, int lane, rp_writer *page) {
    const rp_launch_profile *launch = &profile->launches[span->subject];
    double scale = LANE_WIDTH / (double)run->ns;
    print_link(page, &profile->public, launch->kernel);
    rp_print(page, ", %.1f µs\n", (double)span->ns / 1e3);
    rp_html_text(page, launch->chief_op);
    /* A hairline parts neighbours of one colour. */
    double width = scale * (double)span->ns;
    rp_print(page, "</title><rect x=%.2f y=%d width=%.2f height=%d /></a>\n",
             LANE_LEFT + scale * ((double)span->start_ns - (double)run->start_ns),
             lane * (int)span->track, fmax(width - 0.6, width / 2), lane - 3);
}

void rp_html_timeline(const rp_full_profile *profile, rp_writer *page) {
    const rp_timed_event *run = typical_run(profile);
    int tracks = (int)rp_profile_track_count(profile);
    if (!run || tracks == 0) {
        rp_print(page, "<p>%s</p>\n",
                 profile->public.kernel_count ? "One run has more events than a timeline holds."
                                              : "The device launched no kernels.");
        return;
    }
    int lane = tracks <= 8 ? 28 : 14;
    rp_print(page, "<svg id=timeline viewBox=\"0 0 %d %d\">\n", TIMELINE_WIDTH,
             lane * tracks + AXIS_HEIGHT);
    for (int track = 0; track < tracks; track++) {
        rp_print(page, "<text y=%d>%s %d</text><rect class=lane x=%d y=%d width=%d height=%d />\n",
                 lane * track + lane / 2 + 2, rp_profile_track_word(profile), track, LANE_LEFT,
                 lane * track, LANE_WIDTH, lane - 3);
    }
    print_time_axis(page, (double)run->ns, lane * tracks - 3);
    const rp_timed_event *end = profile->timings->events + profile->timings->event_count;
    for (const rp_timed_event *span = run + 1; span < end && span->kind == RP_EVENT_LAUNCH;
         span++) {
        if (rp_profile_has_event(profile, span)) {
            print_span(profile, run, span, lane, page);
        }
    }
    rp_print(page, "</svg>\n");
}

/* The roofline */

enum {
    PLOT_WIDTH = 420,
    PLOT_HEIGHT = 430,
    PLOT_LEFT = 46,
    PLOT_RIGHT = PLOT_WIDTH - 16,
    PLOT_TOP = 10,
    PLOT_BOTTOM = PLOT_HEIGHT - 36,
};

/* Logarithms of its ends, and where those lie in the drawing. */
typedef struct log_axis {
    double lowest;
    double highest;
    double from;
    double to;
} log_axis;

static void widen(log_axis *axis, double value) {
    axis->lowest = fmin(axis->lowest, log10(value / 1.5));
    axis->highest = fmax(axis->highest, log10(value * 1.5));
}

static double place(const log_axis *axis, double value) {
    double part = (log10(value) - axis->lowest) / (axis->highest - axis->lowest);
    return axis->from + part * (axis->to - axis->from);
}

/* Those that do no arithmetic have no place, and the very short would only stretch the axes. */
static bool is_plotted(const rp_profile *profile, const rp_kernel_profile *kernel) {
    return kernel->gflops_per_s > 0 && kernel->bytes > 0 && kernel->ms >= profile->kernel_ms / 1000;
}

/* 1, 3, 10, 30 and so on, from tick 0. */
static double value_of_tick(int tick) {
    return (tick % 2 ? 3 : 1) * pow(10, floor(tick / 2.0));
}

static int first_tick(const log_axis *axis) {
    int tick = (int)floor(2 * axis->lowest);
    while (log10(value_of_tick(tick)) < axis->lowest) {
        tick++;
    }
    return tick;
}

static void print_grid(const log_axis *x, const log_axis *y, rp_writer *page) {
    for (int tick = first_tick(x); log10(value_of_tick(tick)) <= x->highest; tick++) {
        double at = place(x, value_of_tick(tick));
        rp_print(page,
                 "<path class=grid d=\"M%.1f %dV%d\"/>"
                 "<text x=%.1f y=%d text-anchor=middle>%g</text>\n",
                 at, PLOT_TOP, PLOT_BOTTOM, at, PLOT_BOTTOM + 15, value_of_tick(tick));
    }
    for (int tick = first_tick(y); log10(value_of_tick(tick)) <= y->highest; tick++) {
        double at = place(y, value_of_tick(tick));
        rp_print(
            page,
            "<path class=grid d=\"M%d %.1fH%d\"/><text x=%d y=%.1f text-anchor=end>%g</text>\n",
            PLOT_LEFT, at, PLOT_RIGHT, PLOT_LEFT - 5, at + 4, value_of_tick(tick));
    }
    rp_print(page,
             "<text x=%d y=%d text-anchor=middle>FLOPs per byte</text>\n"
             "<text transform=\"translate(10 %d) rotate(-90)\" text-anchor=middle>GFLOP/s</text>\n",
             (PLOT_LEFT + PLOT_RIGHT) / 2, PLOT_HEIGHT - 4, (PLOT_TOP + PLOT_BOTTOM) / 2);
}

static void print_roof(rp_roofline roof, const log_axis *x, const log_axis *y, rp_writer *page) {
    double foot = fmax(pow(10, x->lowest), pow(10, y->lowest) / roof.gb_per_s);
    rp_print(page, "<path class=roof d=\"M%.1f %.1fL%.1f %.1fH%d\"/>\n", place(x, foot),
             place(y, foot * roof.gb_per_s), place(x, roof.gflops_per_s / roof.gb_per_s),
             place(y, roof.gflops_per_s), PLOT_RIGHT);
}

/* The shortest are drawn last, since they are the smallest. */
static void print_dots(const rp_profile *profile, const log_axis *x, const log_axis *y,
                       rp_writer *page) {
    for (size_t i = 0; i < profile->kernel_count; i++) {
        const rp_kernel_profile *kernel = &profile->kernels[i];
        if (is_plotted(profile, kernel)) {
            print_link(page, profile, i);
            rp_print(page,
                     "\n%.1f GFLOP/s, %.1f GB/s, %.1f%% of the step</title>"
                     "<circle cx=%.1f cy=%.1f r=%.1f /></a>\n",
                     kernel->gflops_per_s, kernel->gb_per_s, 100 * kernel->share,
                     place(x, kernel->flops / kernel->bytes), place(y, kernel->gflops_per_s),
                     fmax(3, 32 * sqrt(kernel->ms / profile->kernel_ms)));
        }
    }
}

void rp_html_roofline(const rp_profile *profile, rp_writer *page) {
    if (profile->no_roofline) {
        rp_print(page, "<p>Not measured: ");
        rp_html_text(page, profile->no_roofline);
        rp_print(page, ".</p>\n");
        return;
    }
    rp_roofline roof = profile->roofline;
    log_axis x = {INFINITY, -INFINITY, PLOT_LEFT, PLOT_RIGHT};
    log_axis y = {INFINITY, -INFINITY, PLOT_BOTTOM, PLOT_TOP};
    widen(&x, roof.gflops_per_s / roof.gb_per_s / 4);
    widen(&x, roof.gflops_per_s / roof.gb_per_s * 4);
    widen(&y, roof.gflops_per_s / 4);
    widen(&y, roof.gflops_per_s);
    for (size_t i = 0; i < profile->kernel_count; i++) {
        if (is_plotted(profile, &profile->kernels[i])) {
            widen(&x, profile->kernels[i].flops / profile->kernels[i].bytes);
            widen(&y, profile->kernels[i].gflops_per_s);
        }
    }
    rp_print(page,
             "<p>Measured: %.1f GFLOP/s, %.1f GB/s. "
             "A dot's area is its time.</p>\n<svg id=roofline viewBox=\"0 0 %d %d\">\n",
             roof.gflops_per_s, roof.gb_per_s, PLOT_WIDTH, PLOT_HEIGHT);
    print_grid(&x, &y, page);
    print_roof(roof, &x, &y, page);
    print_dots(profile, &x, &y, page);
    rp_print(page, "</svg>\n");
}
