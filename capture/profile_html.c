#include "capture/profile_html.h"

#include <inttypes.h>
#include <string.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
    "<title>Reprise profile</title>\n<style>\n"
    ":root { color-scheme: light dark; --ink: #1c2128; --faint: #626c77; --line: #dfe3e8;\n"
    "  --paper: #fff; --tint: #f4f6f8 }\n"
    "@media (prefers-color-scheme: dark) { :root { --ink: #e3e8ee; --faint: #98a2ad;\n"
    "  --line: #363d46; --paper: #14181d; --tint: #1e242b } }\n"
    "body { font: 13px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);\n"
    "  max-width: 1200px; margin: 20px auto; padding: 0 20px }\n"
    "h1 { font-size: 22px; margin: 0 } h2 { font-size: 15px; margin: 20px 0 6px }\n"
    "p { margin: 4px 0 } p, th, small { color: var(--faint) } small { font-size: inherit }\n"
    "code { font: 12px ui-monospace, monospace }\n"
    ".pair { display: flex; flex-wrap: wrap; gap: 0 28px }\n"
    ".pair > div { flex: 1 1 300px; min-width: 0 } .pair > div + div { flex-basis: 620px }\n"
    "#roofline { max-width: 560px }\n"
    "table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: 2px 8px; text-align: right; vertical-align: top; white-space: nowrap;\n"
    "  border-bottom: 1px solid var(--line) } th { font-weight: normal }\n"
    ".name, .text { text-align: left } .text { white-space: normal; overflow-wrap: anywhere }\n"
    ".wide { width: 40% } .scroll { overflow-x: auto } .scroll .text { min-width: 240px }\n"
    ".line { text-align: left; width: 100%; max-width: 0; overflow: hidden;\n"
    "  text-overflow: ellipsis }\n"
    "tr:hover, tr:target { background: var(--tint) } tr:target { outline: 2px solid var(--c) }\n"
    "summary { cursor: pointer } ul { margin: 2px 0 6px; padding-left: 28px }\n"
    "i { display: inline-block; width: 10px; height: 10px; border-radius: 2px;\n"
    "  background: var(--c, #3b75c4) } .name i { margin-right: 6px }\n"
    "svg { display: block; width: 100% } text { font-size: 11px; fill: var(--faint) }\n"
    "a rect, circle { fill: var(--c) } a:hover * { stroke: var(--ink) }\n"
    "circle { fill-opacity: .8; stroke: var(--paper) }\n"
    ".lane { fill: var(--tint) } .grid { stroke: var(--line) }\n"
    ".roof { fill: none; stroke: var(--ink); stroke-width: 1.5 }\n"
    ".c0 { --c: #3b75c4 } .c1 { --c: #e8872b } .c2 { --c: #3f9d57 } .c3 { --c: #d64b4b }\n"
    ".c4 { --c: #8d66c7 } .c5 { --c: #2fa8b3 } .c6 { --c: #d970b0 } .c7 { --c: #c9ab22 }\n"
    ".c8 { --c: #96654d } .c9 { --c: #a4adb8 }\n"
    "</style>\n";

void rp_html_text(rp_writer *page, const char *text) {
    while (*text) {
        size_t plain = strcspn(text, "&<>\"'");
        rp_write(page, text, plain);
        text += plain;
        if (*text) {
            rp_print(page, "&#%d;", *text++);
        }
    }
}

static void print_some(rp_writer *page, rp_texts texts, size_t most) {
    rp_writer plain = {0};
    rp_print_some(&plain, texts, most);
    rp_html_text(page, plain.size ? (const char *)plain.data : "");
    page->failed |= plain.failed;
    rp_writer_release(&plain);
}

static void print_header(const rp_profile *profile, rp_writer *page) {
    rp_print(page, "<h1>%.4g ms a step on ", profile->step.total_ms);
    rp_html_text(page, profile->device);
    rp_print(page,
             "</h1>\n<p>Graph <code>%s</code>, the mean of %" PRIu64
             " steps. %zu kernels take %.4g ms. Peak memory is %s.</p>\n",
             rp_graph_id_format(profile->graph).text, profile->steps, profile->kernel_count,
             profile->kernel_ms, rp_size_format(profile->memory.peak_bytes).text);
}

static void print_split(const rp_profile *profile, rp_writer *page) {
    rp_print(page, "<h2>Step</h2>\n<table id=step>\n"
                   "<tr><th><th class=wide><th>ms<th>share<th>first step, ms\n");
    for (int part = 0; part < RP_SPLIT_PARTS; part++) {
        double ms = rp_split_part(&profile->step, part);
        double percent = 100 * ms / profile->step.total_ms;
        rp_print(page,
                 "<tr><td class=name>%s<td class=text><i style=\"width: %.1f%%\"></i>"
                 "<td>%.4f<td>%.1f%%<td>%.3f\n",
                 rp_split_names[part], percent, ms, percent,
                 rp_split_part(&profile->first_step, part));
    }
    rp_print(page, "</table>\n");
}

static void print_memory(const rp_memory_profile *memory, rp_writer *page) {
    rp_print(page,
             "<h2>Largest values at the peak of memory</h2>\n"
             "<p>Inputs %s, state %s, outputs %s, workspace %s.</p>\n<table id=memory>\n",
             rp_size_format(memory->input_bytes).text, rp_size_format(memory->state_bytes).text,
             rp_size_format(memory->output_bytes).text,
             rp_size_format(memory->workspace_bytes).text);
    for (size_t i = 0; i < memory->value_count; i++) {
        const rp_live_value *value = &memory->values[i];
        rp_print(page, "<tr><td>%s<td class=name><small>%s</small><td class=line title=\"",
                 rp_value_size_format(value).text, value->kind);
        rp_html_text(page, value->detail);
        rp_print(page, "\"><code>");
        rp_html_text(page, value->name);
        rp_print(page, "</code> <small>");
        rp_html_text(page, value->detail);
        rp_print(page, "</small>\n");
    }
    rp_print(page, "</table>\n");
}

static void print_ops(const rp_kernel_profile *kernel, rp_writer *page) {
    rp_print(page, "<details><summary>");
    print_some(page, kernel->functions, 4);
    rp_print(page, " <small>");
    print_some(page, kernel->scopes, 2);
    rp_print(page, "</small></summary><ul>");
    for (size_t i = 0; i < kernel->ops.count; i++) {
        rp_print(page, "<li>");
        rp_html_text(page, kernel->ops.items[i]);
        rp_print(page, "</li>");
    }
    rp_print(page, "</ul></details>");
}

static void print_kernel(const rp_profile *profile, size_t number, rp_writer *page) {
    const rp_kernel_profile *kernel = &profile->kernels[number];
    rp_print(page, "<tr id=k%zu class=c%u><td class=name><i></i><code>", number,
             rp_kernel_colour(number));
    rp_html_text(page, kernel->name);
    rp_print(page, "</code><td>%.4f<td>%.1f%%<td>%.4g<td>%.1f<td>%.1f<td>", kernel->ms,
             100 * kernel->share, kernel->calls, kernel->gflops_per_s, kernel->gb_per_s);
    if (!profile->no_roofline) {
        rp_print(page, "%.0f%%", 100 * kernel->of_roofline);
    }
    rp_print(page, "<td class=text>");
    print_ops(kernel, page);
    rp_print(page, "\n");
}

static void print_kernels(const rp_profile *profile, rp_writer *page) {
    rp_print(page, "<h2>Kernels</h2>\n<div class=scroll><table id=kernels>\n"
                   "<tr><th class=name>kernel<th>ms<th>share<th>calls<th>GFLOP/s<th>GB/s"
                   "<th>roofline<th class=\"text wide\">ops and scopes\n");
    for (size_t i = 0; i < profile->kernel_count; i++) {
        print_kernel(profile, i, page);
    }
    rp_print(page, "</table></div>\n");
}

void rp_profile_print_html(const rp_full_profile *full, rp_writer *page) {
    const rp_profile *profile = &full->public;
    rp_print(page, "%s", head);
    print_header(profile, page);
    rp_print(page, "<h2>Timeline of one run</h2>\n");
    rp_html_timeline(full, page);
    rp_print(page, "<div class=pair><div>\n<h2>Roofline</h2>\n");
    rp_html_roofline(profile, page);
    rp_print(page, "</div><div>\n");
    print_split(profile, page);
    print_memory(&profile->memory, page);
    rp_print(page, "</div></div>\n");
    print_kernels(profile, page);
    rp_print(page, "</html>\n");
}
