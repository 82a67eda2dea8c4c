/* All of Reprise. */
#ifndef REPRISE_REPRISE_H
#define REPRISE_REPRISE_H

#include "reprise/array.h"
#include "reprise/audit.h"
#include "reprise/backward.h"
#include "reprise/buffer.h"
#include "reprise/bundle.h"
#include "reprise/cache.h"
#include "reprise/capture.h"
#include "reprise/client.h"
#include "reprise/collective.h"
#include "reprise/communicator.h"
#include "reprise/custom.h"
#include "reprise/device.h"
#include "reprise/dlpack.h"
#include "reprise/explain.h"
#include "reprise/graph.h"
#include "reprise/locations.h"
#include "reprise/nn.h"
#include "reprise/ops.h"
#include "reprise/optim.h"
#include "reprise/profile.h"
#include "reprise/random.h"
#include "reprise/read.h"
#include "reprise/replay.h"
#include "reprise/server.h"
#include "reprise/status.h"
#include "reprise/tensor_file.h"

#endif
