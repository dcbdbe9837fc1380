#include "dom0-mediator/worker/crew.hpp"

#include "common/protocol/ring.h"

namespace vmcg {

Crew::Crew(const vmcg_channel& channel) : channel_(channel) {
    for (Fd& nudge : nudges_) {
        nudge = must(make_eventfd());
    }
}

void Crew::pass_on_doorbell() {
    for (size_t engine = 0; engine < nudges_.size(); ++engine) {
        // A guest that lies here only wakes its own worker.
        const vmcg_ring& ring = channel_.rings[engine];
        if (awaits_request_[engine] && vmcg_index_read(&ring.produced) != vmcg_index_read(&ring.executed) &&
            awaits_request_[engine].exchange(false)) {
            ring_eventfd(nudge_fd(engine));
        }
    }
}

void Crew::pass_on_bell(size_t from, bool to_all) const {
    for (size_t engine = 0; engine < nudges_.size(); ++engine) {
        if (engine != from && (to_all || in_use(engine))) {
            ring_eventfd(nudge_fd(engine));
        }
    }
}

}  // namespace vmcg
