/* test-ranks [--served] DEVICE RANKS [SCENE...]
 *
 * DEVICE is "cpu", "reference", or "cuda" for cuda:0 and up. RANKS is a number, or "world" for the
 * processes of mpirun. With --served, each rank is behind a server of its own in this process. */
#include "reprise/server.h"
#include "tests/ranks/scene.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_RANKS = 4
};

typedef struct stage {
    bool is_world;
    int size;
    rp_server *servers[MOST_RANKS];
    rp_device *devices[MOST_RANKS]; /* of the world, only the first */
    const scene *scene;
    char folder[4096];
} stage;

static void open_device(stage *s, int index, const char *kind, int rank, bool is_served) {
    const rp_device_options options = {.size = sizeof options, .threads = 1, .separate = true};
    char text[32];
    snprintf(text, sizeof text, strcmp(kind, "cuda") == 0 ? "%s:%d" : "%s", kind, rank);
    const char *name = text;
    if (is_served) {
        const rp_server_options settings = {.size = sizeof settings,
                                            .listen = "127.0.0.1:0",
                                            .devices = &name,
                                            .device_count = 1,
                                            .device_options = &options,
                                            .allow_nccl = true};
        EXPECT_OK(rp_server_create(&settings, &s->servers[index]));
        EXPECT_OK(rp_server_start(s->servers[index]));
        name = rp_server_url(s->servers[index]);
    }
    EXPECT_OK(rp_device_open(name, is_served ? NULL : &options, &s->devices[index]));
}

/* On NCCL a rank that leaves ends the communicator for all, so none leaves early. */
static rp_status play(rp_communicator *ranks, void *context) {
    stage *s = context;
    player p = {ranks, rp_communicator_device(ranks), rp_communicator_rank(ranks),
                rp_communicator_size(ranks), s->folder};
    EXPECT(p.size == s->size, "the communicator has %d ranks", p.size);
    s->scene->play(&p);
    EXPECT_OK(p.ranks ? barrier(&p) : RP_OK);
    rp_communicator_release(p.ranks);
    return rp_device_sync(p.device);
}

static void play_scene(stage *s) {
    const rp_communicator_options options = {.size = sizeof options,
                                             .timeout_ms = s->scene->timeout_ms};
    rp_communicator *ranks[MOST_RANKS];
    if (s->is_world) {
        EXPECT_OK(rp_communicator_join_world(s->devices[0], &options, ranks));
        EXPECT_OK(play(ranks[0], s));
    } else {
        EXPECT_OK(rp_group_join(s->devices, (size_t)s->size, &options, ranks));
        EXPECT_OK(rp_group_run(ranks, (size_t)s->size, play, s));
    }
}

static bool is_wanted(const scene *one, char **names) {
    bool wanted = !*names && one->timeout_ms == 0;
    for (; *names; names++) {
        wanted |= strcmp(*names, one->name) == 0;
    }
    return wanted;
}

static void play_scenes(stage *s, char **names, bool prints) {
    const scene *const lists[] = {operation_scenes, message_scenes,     gradient_scenes,
                                  training_scenes,  compression_scenes, fault_scenes};
    int played = 0;
    for (size_t i = 0; i < RP_COUNT_OF(lists); i++) {
        for (s->scene = lists[i]; s->scene->name; s->scene++) {
            if (is_wanted(s->scene, names) && s->size >= s->scene->least_ranks) {
                if (prints) {
                    fprintf(stderr, "%s\n", s->scene->name);
                }
                play_scene(s);
                played++;
            }
        }
    }
    EXPECT(played > 0, "there is no such scene");
}

int main(int argc, char **argv) {
    bool is_served = argc > 1 && strcmp(argv[1], "--served") == 0;
    argv += is_served;
    EXPECT(argc - is_served >= 3, "usage: test-ranks [--served] DEVICE RANKS [SCENE...]");
    stage s = {.is_world = strcmp(argv[2], "world") == 0, .size = (int)strtol(argv[2], NULL, 10)};
    int rank = 0;
    EXPECT_OK(s.is_world ? rp_world_rank(&rank, &s.size) : RP_OK);
    EXPECT(s.size >= 1 && s.size <= MOST_RANKS, "there are 1 to %d ranks", MOST_RANKS);
    snprintf(s.folder, sizeof s.folder, "%s/reprise-ranks-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    EXPECT(mkdtemp(s.folder), "cannot make %s", s.folder);
    for (int i = 0; i < (s.is_world ? 1 : s.size); i++) {
        open_device(&s, i, argv[1], rank + i, is_served);
    }
    play_scenes(&s, argv + 3, rank == 0);
    for (int i = 0; i < MOST_RANKS; i++) {
        rp_device_release(s.devices[i]);
        rp_server_release(s.servers[i]);
    }
    return rmdir(s.folder) != 0;
}
