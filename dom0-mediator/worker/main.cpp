// vmcg-worker: serves one domain's V-Channel. Only vmcgd starts it, and the guest may come to control it.
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "common/prompt_thread.hpp"
#include "dom0-mediator/engines/compute/compute_engine.hpp"
#include "dom0-mediator/engines/render/render_engine.hpp"
#include "dom0-mediator/worker/port.hpp"

namespace vmcg {
namespace {

// In the order of their queues. Each has a thread, and returns only by an exception.
constexpr std::array engines{serve_render, serve_compute};

// Above what user databases and container managers hand out. Adding the pid makes each worker's unique.
constexpr uid_t first_worker_uid = 0x70000000;
constexpr uid_t nobody = 65534;

// Where it can, it puts a file system of bounded size there, which only this worker sees and which goes
// with it. Only the compute engine needs the folder, so failing here is no reason to stop.
void take_scratch_folder(uid_t id) {
    const char* folder = std::getenv("TMPDIR");
    if (folder == nullptr || chown(folder, id, id) != 0) {
        return;
    }
    if (unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0) {
        mount("vmcg", folder, "tmpfs", MS_NOSUID | MS_NODEV,
              fmt::format("size=1g,nr_inodes=256k,mode=700,uid={0},gid={0}", id).c_str());
    }
}

// OpenCL drivers open the device by its name, for which the worker needs the node's group.
bool become(uid_t id, const WorkerPage& page) {
    struct stat node {};
    const bool has_group = page.has_render_node && fstat(render_node_fd, &node) == 0 && node.st_gid != 0;
    take_scratch_folder(id);
    // A user namespace may forbid setgroups(), and then has no groups worth dropping.
    return (setgroups(has_group ? 1 : 0, &node.st_gid) == 0 || id == nobody) && setresgid(id, id, id) == 0 &&
           setresuid(id, id, id) == 0;
}

Result<> give_up_privileges(const WorkerPage& page) {
    const pid_t mediator = getppid();
    // A container with few uids mapped has none to spare, and nobody is the least there.
    if (geteuid() == 0 && !become(first_worker_uid + getpid(), page) && !become(nobody, page)) {
        return fail_errno("cannot give up root");
    }
    // Changing uid clears the parent-death signal, so it is set afterwards.
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != mediator || chdir("/") != 0) {
        return fail_errno("cannot confine the worker");
    }
    return {};
}

// _exit, because the drivers' threads are still running.
[[noreturn]] void leave(WorkerPage& page, std::string_view reason) {
    reason.copy(page.last_words.data(), page.last_words.size() - 1);
    _exit(1);
}

[[noreturn]] void run_engine(Worker& worker, size_t engine) {
    uint32_t code = VMCG_FATAL_LOST;
    std::string reason = "an engine has stopped";
    try {
        Port port(worker, engine);
        port.await_first_request();
        engines[engine](port);
    } catch (const ChannelError& error) {
        code = error.code;
        reason = error.what();
    } catch (const std::exception& error) {
        reason = error.what();
    }
    static std::mutex first;
    first.lock();
    // The guest may answer the notification by having us killed, so the reason is written first.
    reason.copy(worker.page.last_words.data(), worker.page.last_words.size() - 1);
    __atomic_store_n(&worker.channel.fatal, code, __ATOMIC_RELEASE);
    worker.doorbell.notify();
    _exit(1);
}

[[noreturn]] void serve(WorkerPage& page) {
    if (page.only_probes) {
        must(give_up_privileges(page));
        leave(page, compute_device_kind());
    }
    if (page.has_cgroup && write(Fd(cgroup_procs_fd).get(), "0", 1) != 1) {
        leave(page, fail_errno("cannot join the worker's cgroup").message);
    }
    // On Xen this descriptor could map any domain's grants, so it is closed before anything is read.
    const Mapping memory =
        must(Mapping::of(Fd(channel_memory_fd).get(), VMCG_CONTROL_BYTES + page.window_bytes,
                         static_cast<off_t>(page.memory_offset)));
    vmcg_channel& channel = *memory.as<vmcg_channel>();
    const auto doorbell = must(page.port != 0 ? xen_doorbell(Fd(channel_doorbell_fd), page.port)
                                              : local_doorbell(Fd(channel_doorbell_fd), channel));
    must(give_up_privileges(page));
    set_thread_prompt(false);  // The drivers' threads must not inherit that from the mediator.

    Worker worker{page,          channel,
                  *doorbell,     LeaseHolder(page, bell_fd),
                  Crew(channel), Fd(page.has_render_node ? render_node_fd : -1)};
    for (size_t engine = 1; engine < engines.size(); ++engine) {
        std::thread(run_engine, std::ref(worker), engine).detach();
    }
    run_engine(worker, 0);
}

}  // namespace
}  // namespace vmcg

int main() {
    using namespace vmcg;
    const auto mapping = Mapping::of(Fd(page_fd).get(), sizeof(WorkerPage));
    if (!mapping) {
        std::fputs("vmcg-worker is started by vmcgd, and not by hand\n", stderr);
        return 2;
    }
    try {
        serve(*mapping->as<WorkerPage>());
    } catch (const std::exception& error) {
        leave(*mapping->as<WorkerPage>(), error.what());
    }
}
