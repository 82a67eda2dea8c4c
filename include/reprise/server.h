/* Hosting devices for remote clients (docs/server.md). */
#ifndef REPRISE_SERVER_H
#define REPRISE_SERVER_H

#include "reprise/custom.h"
#include "reprise/device.h"

#define RP_DEFAULT_PORT 7411

typedef struct rp_server rp_server;

/* "sha256:" and 64 hexadecimal digits: the hash of a public key in DER. Empty for no key. */
typedef struct rp_fingerprint {
    char text[72];
} rp_fingerprint;

/* Makes a key for a server or a client, in a new file that only its owner can read. */
RP_API RP_MUST_USE rp_status rp_key_generate(const char *path, rp_fingerprint *out_fingerprint);
RP_API RP_MUST_USE rp_status rp_key_fingerprint(const char *path, rp_fingerprint *out_fingerprint);

/* A field left zero takes its default. `size` is sizeof(rp_server_limits). */
typedef struct rp_server_limits {
    size_t size;
    uint64_t sessions;      /* 256 */
    uint64_t message_bytes; /* 2 GiB, which is also the most */
    uint64_t queue_bytes;   /* of a session's requests, and again of its replies; 8 MiB */
    uint64_t graph_ops;     /* in one graph; 2^20 */
    uint64_t graph_bytes;   /* for the graphs and replays of a session; 1 GiB */
    uint64_t session_bytes; /* for its tensors and intermediate values; all of the device */
    uint64_t handles;       /* its tensors, weak references and replays; 2^22 */

    uint64_t compile_ms;   /* for one plan; 10 minutes */
    uint64_t run_ms;       /* for one replay, or one pull from a peer; 10 minutes */
    uint64_t handshake_ms; /* for TLS and HTTP, again for hello, and again for a farewell; 10 s */
    uint64_t unread_ms;    /* that a full queue of replies may stand still; 60 s */
    uint64_t silence_ms;   /* that a client may leave pings unanswered; 60 s */
    uint64_t resume_ms;    /* that a session outlives its connection; 30 s */
    uint64_t offer_ms;     /* that a capability lasts; 60 s */
    uint64_t drain_ms;     /* that sessions may go on after rp_server_stop; 5 s */
} rp_server_limits;

/* Who asks for a session. No text is NULL, and all last only for the call. */
typedef struct rp_visitor {
    const char *address;     /* of the other end of the connection */
    const char *fingerprint; /* of the key that it has proved to hold, or "" */
    const char *token;       /* or "" */
    const char *name;        /* that the list of keys or of tokens gives it, or "" */
    uint32_t device;         /* which the server need not have */
} rp_visitor;

/* Asked when a session is to be opened or resumed, if the lists of tokens and keys allow it. The
 * client gets the error. It runs on the thread that serves all connections, so it must not wait. */
typedef rp_status (*rp_authorizer)(void *context, const rp_visitor *visitor);

typedef enum rp_server_event_kind {
    RP_SERVER_SESSION_OPENED,
    RP_SERVER_SESSION_DETACHED, /* it has lost its connection, and waits for another */
    RP_SERVER_SESSION_RESUMED,
    RP_SERVER_SESSION_CLOSED, /* with the bytes of all its requests, and its lifetime */
    RP_SERVER_REFUSED,        /* a connection that got no session */
    RP_SERVER_GRAPH_REGISTERED,
    RP_SERVER_GRAPH_EXECUTED,
    RP_SERVER_UPLOAD,
    RP_SERVER_READ,
    RP_SERVER_SYNC,
    RP_SERVER_TRANSFER_OUT,
    RP_SERVER_TRANSFER_IN,
    RP_SERVER_FAILURE, /* an error that a session's client is told */
    RP_SERVER_EVENT_KINDS
} rp_server_event_kind;

/* What does not apply is zero or "". All of it lasts only for the call. */
typedef struct rp_server_event {
    rp_server_event_kind kind;
    uint64_t session; /* counted from 1 */
    uint32_t device;
    const char *address;
    const char *name;
    rp_graph_id graph;
    uint64_t runs;
    uint64_t bytes;
    int64_t duration_ns;
    rp_code code;
    const char *message; /* may hold a client's text */
} rp_server_event;

/* Called from several of the server's threads at once. It must not wait, nor use the server. */
typedef void (*rp_server_observer)(void *context, const rp_server_event *event);

/* "session_opened" and so on. */
RP_API const char *rp_server_event_name(rp_server_event_kind kind);

typedef struct rp_server_op {
    const char *id;
    const rp_custom_definition *definition;
} rp_server_op;

/* A field left zero takes its default. `size` is sizeof(rp_server_options). Files are read, and
 * texts copied, when the server is created. */
typedef struct rp_server_options {
    size_t size;
    const char *listen; /* "HOST:PORT"; port 0 picks one; "127.0.0.1:7411" */
    /* Local devices, which clients select by index: every CUDA device, or else "cpu". */
    const char *const *devices;
    size_t device_count;
    const rp_device_options *device_options;
    const rp_server_limits *limits;

    /* TLS, with a certificate chain and its key in PEM, or else with a key of rp_key_generate. */
    const char *tls_cert;
    const char *tls_key;
    const char *key;

    /* Files with a token or a fingerprint on each line. A client must satisfy all that are set. */
    const char *token_file;
    const char *allow_keys;
    rp_authorizer authorize;
    bool insecure; /* listen beyond loopback even without TLS and one of those three */

    const char *const *origins; /* of the web pages that may connect: "https://HOST[:PORT]" */
    size_t origin_count;
    const char *const *peers; /* servers to pull tensors from: "URL" or "URL#FINGERPRINT" */
    size_t peer_count;

    rp_server_observer observe;
    void *context; /* for `authorize` and `observe` */

    const rp_server_op *ops; /* registered for as long as the server exists */
    size_t op_count;

    bool embedded; /* listen nowhere; see rp_server_protocol */
    /* Let clients make NCCL communicators. NCCL has no authentication, listens on ports of its
     * own, and connects to the address in a client's invitation. */
    bool allow_nccl;
} rp_server_options;

/* Opens the devices and listens. `options` may be NULL. */
RP_API RP_MUST_USE rp_status rp_server_create(const rp_server_options *options,
                                              rp_server **out_server);

/* "ws://HOST:PORT" or "wss://HOST:PORT", with the port that was picked; "" if it is embedded. */
RP_API const char *rp_server_url(const rp_server *server);
/* Of its TLS key, or "". */
RP_API const char *rp_server_fingerprint(const rp_server *server);

/* There are four ways to serve. The first two return once the server has stopped. */
RP_API RP_MUST_USE rp_status rp_server_run(rp_server *server);
/* SIGINT and SIGTERM stop it, and a second one ends the process. `ready`, unless NULL, is called
 * once that holds. One server of a process at a time may do this. */
RP_API RP_MUST_USE rp_status rp_server_run_until_signal(rp_server *server,
                                                        void (*ready)(const rp_server *server));
/* On a thread of its own. */
RP_API RP_MUST_USE rp_status rp_server_start(rp_server *server);
/* An entry for the protocols of a virtual host on the application's own libwebsockets context,
 * which one thread services and which is destroyed before the server is released. Listening, TLS
 * and plain HTTP are then the application's. NULL unless the server is embedded. */
RP_API const struct lws_protocols *rp_server_protocol(rp_server *server);

/* Refuses new sessions, and ends each present one once it falls idle, or after `drain_ms`. It does
 * not wait, and may be called from any thread or from a signal handler. */
RP_API void rp_server_stop(rp_server *server);
RP_API bool rp_server_has_stopped(const rp_server *server);

/* What GET /metrics gives. From any thread. Free the text with rp_free. */
RP_API RP_MUST_USE rp_status rp_server_metrics(rp_server *server, char **out_text);

/* Stops a server that was started, and ends all sessions. No other thread may be running it. */
RP_API void rp_server_release(rp_server *server);

#endif
