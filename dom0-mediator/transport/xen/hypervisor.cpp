#include "dom0-mediator/transport/xen/hypervisor.hpp"

#include <span>
#include <vector>

extern "C" {
#include <xenctrl.h>
}

namespace vmcg {
namespace {

bool is_live(const xc_domaininfo_t& info) {
    const uint32_t reason = (info.flags >> XEN_DOMINF_shutdownshift) & XEN_DOMINF_shutdownmask;
    const bool stopped = (info.flags & XEN_DOMINF_shutdown) != 0 && reason != SHUTDOWN_suspend;
    return (info.flags & XEN_DOMINF_dying) == 0 && !stopped;
}

}  // namespace

Hypervisor::Hypervisor(xc_interface_core* handle) : handle_(handle, xc_interface_close) {}

Result<Hypervisor> Hypervisor::open() {
    xc_interface* handle = xc_interface_open(nullptr, nullptr, 0);
    if (handle == nullptr) {
        return fail("{}. Run vmcgd as root on a Xen host, with the module xen-privcmd loaded",
                    fail_errno("cannot reach the hypervisor").message);
    }
    return Hypervisor(handle);
}

Result<std::set<uint32_t>> Hypervisor::live_domains() const {
    constexpr int batch = 256;
    std::vector<xc_domaininfo_t> infos(batch);
    std::set<uint32_t> live;
    for (uint32_t first = 0;; first = infos.back().domain + 1) {
        const int count = xc_domain_getinfolist(handle_.get(), first, batch, infos.data());
        if (count < 0) {
            return fail("{}. Run vmcgd in the control domain, built for the version of Xen that is running",
                        fail_errno("cannot list Xen's domains").message);
        }
        for (const xc_domaininfo_t& info : std::span(infos).first(count)) {
            if (is_live(info)) {
                live.insert(info.domain);
            }
        }
        if (count < batch) {
            return live;
        }
    }
}

}  // namespace vmcg
