#include "dom0-mediator/engines/compute/host.hpp"

#include <CL/cl_ext.h>

#include <filesystem>

namespace vmcg::compute {
namespace {

std::vector<cl_device_id> devices_of_type(cl_device_type type) {
    constexpr cl_uint most = 64;
    std::array<cl_platform_id, most> platforms{};
    cl_uint platform_count = 0;
    clGetPlatformIDs(most, platforms.data(), &platform_count);
    std::vector<cl_device_id> all;
    for (cl_uint index = 0; index < std::min(platform_count, most); ++index) {
        std::array<cl_device_id, most> devices{};
        cl_uint count = 0;
        if (!query_text(clGetPlatformInfo, platforms[index], CL_PLATFORM_NAME).starts_with("VMCG") &&
            clGetDeviceIDs(platforms[index], type, most, devices.data(), &count) == CL_SUCCESS) {
            all.insert(all.end(), devices.begin(), devices.begin() + std::min(count, most));
        }
    }
    return all;
}

// Such as 0000:03:00.0, or nothing if the driver does not say.
std::string pci_address(cl_device_id device) {
    cl_device_pci_bus_info_khr bus{};
    if (clGetDeviceInfo(device, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof(bus), &bus, nullptr) != CL_SUCCESS) {
        return {};
    }
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", bus.pci_domain, bus.pci_bus, bus.pci_device,
                       bus.pci_function);
}

// Work on another GPU would pass that one's scheduler by, so an address that differs rules a device out.
cl_device_id gpu_behind(const std::filesystem::path& node) {
    std::error_code ignored;
    const std::string wanted =
        std::filesystem::canonical("/sys/class/drm" / node.filename() / "device", ignored).filename();
    const std::vector<cl_device_id> gpus = devices_of_type(CL_DEVICE_TYPE_GPU);
    for (cl_device_id gpu : gpus) {
        const std::string address = pci_address(gpu);
        if (address.empty() ? gpus.size() == 1 : address == wanted) {
            return gpu;
        }
    }
    return nullptr;
}

DeviceDescription describe(cl_device_id device) {
    DeviceDescription description;
    for (cl_device_info name = CL_DEVICE_TYPE; name <= CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED; ++name) {
        Bytes value = query_bytes(clGetDeviceInfo, device, name);
        if (!value.empty() && name != CL_DEVICE_PLATFORM && name != CL_DEVICE_PARENT_DEVICE) {
            description.properties.push_back({name, std::move(value)});
        }
    }
    const Owned<cl_context, clReleaseContext> context(
        create(clCreateContext, nullptr, 1, &device, nullptr, nullptr));
    for (cl_mem_object_type type = CL_MEM_OBJECT_IMAGE2D; type <= CL_MEM_OBJECT_IMAGE1D_BUFFER; ++type) {
        for (const cl_mem_flags access :
             {CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY, CL_MEM_READ_ONLY, CL_MEM_KERNEL_READ_AND_WRITE}) {
            std::array<cl_image_format, 512> formats{};
            cl_uint count = 0;
            clGetSupportedImageFormats(context.get(), access, type, formats.size(), formats.data(), &count);
            Bytes known;
            for (size_t index = 0; index < std::min<size_t>(count, formats.size()); ++index) {
                const auto [order, channel_type] = formats[index];
                if (pixel_bytes(order, channel_type) != 0) {
                    Writer{known}(order, channel_type);
                }
            }
            description.images.push_back({type, access, std::move(known)});
        }
    }
    return description;
}

}  // namespace

// The file cannot grow, so what is printed past the limit is dropped.
Printer::Printer() {
    if (dup2(must(sealed_memory("vmcg-printf", max_printed_bytes)).get(), STDOUT_FILENO) < 0) {
        raise(fail_errno("cannot capture what kernels print"));
    }
}

Bytes Printer::take_back() {
    lent_ = false;
    std::fflush(stdout);
    Bytes text(std::max<off_t>(lseek(STDOUT_FILENO, 0, SEEK_CUR), 0), '\0');
    text.resize(std::max<ssize_t>(pread(STDOUT_FILENO, text.data(), text.size(), 0), 0));
    lseek(STDOUT_FILENO, 0, SEEK_SET);
    return text;
}

void make_room_in_cache() {
    constexpr uintmax_t least_free_bytes = 512U << 20;
    const char* cache = std::getenv("XDG_CACHE_HOME");
    std::error_code error;
    if (cache == nullptr || std::filesystem::space(cache, error).available >= least_free_bytes) {
        return;
    }
    // PoCL makes its own folder only once.
    for (const auto& entry :
         std::filesystem::directory_iterator(cache + std::string("/pocl/kcache"), error)) {
        std::filesystem::remove_all(entry, error);
    }
}

Host::Host(cl_device_id chosen) : device(chosen), description(describe(chosen)) {}

Result<std::unique_ptr<Host>> Host::open() {
    const char* node = std::getenv("VMCG_RENDER_NODE");
    cl_device_id chosen = node != nullptr ? gpu_behind(node) : nullptr;
    if (chosen == nullptr) {
        const std::vector<cl_device_id> cpus = devices_of_type(CL_DEVICE_TYPE_CPU);
        if (cpus.empty()) {
            return fail("the host has no OpenCL for this device. Install its vendor's, or pocl-opencl-icd");
        }
        chosen = cpus.front();
        if (node != nullptr) {
            fmt::print(stderr, "no OpenCL driver offers {}, so kernels run on the host's cores\n", node);
        }
    }
    try {
        return std::make_unique<Host>(chosen);
    } catch (const Refused& refused) {
        return fail("the host's OpenCL cannot make a context: error {}", refused.code);
    }
}

}  // namespace vmcg::compute
