// llvmpipe's threads in one worker, which are the cores of a software device. Every worker's are treated
// alike, so none of this moves a share.
#pragma once

#include <sys/types.h>

#include <vector>

namespace vmcg {

class Rasterisers {
public:
    // Those that the worker has now.
    explicit Rasterisers(pid_t worker);

    // Where leases overlap: lets the threads that hand a frame on get a CPU when they wake.
    void demote() const;
    // Gives each thread a core. Left to the kernel, two often wake on one core at the start of a turn, which
    // costs a domain with short turns 5% of its work; or two domains keep to a core each, of unequal speeds.
    void spread() const;
    // A signal to the process goes to its main thread, which may have to wait for a CPU behind these.
    void stop() const;

private:
    pid_t worker_;
    std::vector<pid_t> threads_;
};

}  // namespace vmcg
