/* The parts of a profile's page. It has no script and loads nothing, and its policy forbids both.
 */
#ifndef RP_CAPTURE_PROFILE_HTML_H
#define RP_CAPTURE_PROFILE_HTML_H

#include "capture/profile.h"

/* The longest so many kernels have a colour each: the classes c0, c1 and so on. The rest share the
 * next. */
#define RP_KERNEL_COLOURS 9

static inline unsigned rp_kernel_colour(size_t kernel) {
    return kernel < RP_KERNEL_COLOURS ? (unsigned)kernel : RP_KERNEL_COLOURS;
}

/* The one way in which a name or a label gets onto the page. */
void rp_html_text(rp_writer *page, const char *text);

/* Each is an SVG element, or a sentence that says why there is none. A kernel's shapes link to the
 * id "k" followed by its position. */
void rp_html_timeline(const rp_full_profile *profile, rp_writer *page);
void rp_html_roofline(const rp_profile *profile, rp_writer *page);

#endif
