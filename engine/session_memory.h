/* The entries of the local client's table that deal with tensors and their bytes. */
#ifndef RP_ENGINE_SESSION_MEMORY_H
#define RP_ENGINE_SESSION_MEMORY_H

#include "reprise/client.h"

/* Declares rp_session_<entry>, with the type and the contract of that entry. */
#define RP_SESSION_ENTRY(entry) __typeof__(*(rp_client_api){0}.entry) rp_session_##entry

RP_SESSION_ENTRY(upload);
RP_SESSION_ENTRY(fill);
RP_SESSION_ENTRY(alias);
RP_SESSION_ENTRY(release);

RP_SESSION_ENTRY(allocate);
RP_SESSION_ENTRY(view);
RP_SESSION_ENTRY(write_region);
RP_SESSION_ENTRY(copy);
RP_SESSION_ENTRY(is_exclusive);
RP_SESSION_ENTRY(trim);

RP_SESSION_ENTRY(weaken);
RP_SESSION_ENTRY(release_weak);
RP_SESSION_ENTRY(upgrade);

RP_SESSION_ENTRY(read);
RP_SESSION_ENTRY(read_region);
RP_SESSION_ENTRY(start_read);
RP_SESSION_ENTRY(poll_read);
RP_SESSION_ENTRY(finish_read);

RP_SESSION_ENTRY(borrow);
RP_SESSION_ENTRY(expose);

#endif
