// The platform and its one device, which is the host's less what cannot cross a V-Channel.
#include <algorithm>
#include <sstream>

#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

constexpr cl_version opencl_3_0 = CL_MAKE_VERSION(3, 0, 0);
constexpr std::string_view version_text = "OpenCL 3.0 VMCG " VMCG_RELEASE;

// These change only the kernel language, so they work wherever the host has them.
constexpr std::array<std::string_view, 16> passed_extensions{"cl_khr_byte_addressable_store",
                                                             "cl_khr_global_int32_base_atomics",
                                                             "cl_khr_global_int32_extended_atomics",
                                                             "cl_khr_local_int32_base_atomics",
                                                             "cl_khr_local_int32_extended_atomics",
                                                             "cl_khr_int64_base_atomics",
                                                             "cl_khr_int64_extended_atomics",
                                                             "cl_khr_3d_image_writes",
                                                             "cl_khr_fp16",
                                                             "cl_khr_fp64",
                                                             "cl_khr_extended_bit_ops",
                                                             "cl_khr_expect_assume",
                                                             "cl_khr_extended_async_copies",
                                                             "cl_amd_media_ops",
                                                             "cl_amd_media_ops2",
                                                             "cl_nv_pragma_unroll"};
constexpr std::array<std::string_view, 8> passed_features{
    "__opencl_c_images", "__opencl_c_3d_image_writes",      "__opencl_c_read_write_images",
    "__opencl_c_int64",  "__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_fp64",   "__opencl_c_atomic_scope_device"};

bool has(const auto& names, std::string_view name) {
    return std::ranges::find(names, name) != names.end();
}

cl_name_version named(std::string_view name, cl_version version = CL_MAKE_VERSION(1, 0, 0)) {
    cl_name_version entry{version};
    name.copy(entry.name, sizeof(entry.name) - 1);
    return entry;
}

Bytes host_property(cl_device_info name) {
    const auto& properties = Session::latest()->device().properties;
    const auto found = std::ranges::find(properties, name, &Property::name);
    return found != properties.end() ? found->value : Bytes();
}

std::vector<cl_name_version> host_list(cl_device_info name) {
    const Bytes bytes = host_property(name);
    std::vector<cl_name_version> list(bytes.size() / sizeof(cl_name_version));
    bytes.copy(reinterpret_cast<char*>(list.data()), list.size() * sizeof(cl_name_version));
    for (cl_name_version& entry : list) {
        entry.name[sizeof(entry.name) - 1] = '\0';
    }
    return list;
}

std::vector<cl_name_version> extensions() {
    std::vector<cl_name_version> list{named("cl_khr_icd")};
    const Bytes all = host_property(CL_DEVICE_EXTENSIONS);
    std::istringstream names(all.substr(0, all.find('\0')));
    for (std::string name; names >> name;) {
        if (has(passed_extensions, name)) {
            list.push_back(named(name));
        }
    }
    return list;
}

Bytes extension_names() {
    std::string names;
    for (const cl_name_version& extension : extensions()) {
        names += (names.empty() ? "" : " ") + std::string(extension.name);
    }
    return text(names);
}

// OpenCL C 2.0 has pipes and device queues as part of the language.
Bytes language_versions() {
    std::vector<cl_name_version> list;
    for (const cl_version minor : {0, 1, 2}) {
        list.push_back(named("OpenCL C", CL_MAKE_VERSION(1, minor, 0)));
    }
    for (const cl_name_version& entry : host_list(CL_DEVICE_OPENCL_C_ALL_VERSIONS)) {
        if (entry.version == opencl_3_0) {
            list.push_back(entry);
        }
    }
    return values(list);
}

Bytes language_features() {
    std::vector<cl_name_version> list = host_list(CL_DEVICE_OPENCL_C_FEATURES);
    std::erase_if(list, [](const cl_name_version& entry) { return !has(passed_features, entry.name); });
    return values(list);
}

// `least` is what OpenCL 3.0 asks of every device, and an older host does not report.
Bytes atomics(cl_device_info name, cl_device_atomic_capabilities least) {
    const auto host = Session::latest()->limits().get<cl_device_atomic_capabilities>(name);
    return value((host | least) & ~cl_device_atomic_capabilities{CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES});
}

void check_device(cl_device_id device) {
    require(device == the_device() && Session::latest() != nullptr, CL_INVALID_DEVICE);
}

Bytes device_info(cl_device_id device, cl_device_info name) {
    check_device(device);
    const Limits& limits = Session::latest()->limits();
    switch (name) {
        case CL_DEVICE_PLATFORM:
            return value(the_platform());
        case CL_DEVICE_VERSION:
            return text(version_text);
        case CL_DEVICE_NUMERIC_VERSION:
            return value(opencl_3_0);
        case CL_DEVICE_OPENCL_C_VERSION:
            return text("OpenCL C 1.2 ");
        case CL_DEVICE_OPENCL_C_ALL_VERSIONS:
            return language_versions();
        case CL_DEVICE_OPENCL_C_FEATURES:
            return language_features();
        case CL_DEVICE_EXTENSIONS:
            return extension_names();
        case CL_DEVICE_EXTENSIONS_WITH_VERSION:
            return values(extensions());
        case CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED:
            return text("v0000-01-01-00");  // none
        case CL_DEVICE_EXECUTION_CAPABILITIES:
            return value<cl_device_exec_capabilities>(CL_EXEC_KERNEL);
        case CL_DEVICE_QUEUE_PROPERTIES:
            return value<cl_command_queue_properties>(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE |
                                                      CL_QUEUE_PROFILING_ENABLE);
        case CL_DEVICE_PRINTF_BUFFER_SIZE:
            return value(std::min(limits.get<size_t>(name), max_printed_bytes));
        case CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES:
            return atomics(name, CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP);
        case CL_DEVICE_ATOMIC_FENCE_CAPABILITIES:
            return atomics(name, CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_ORDER_ACQ_REL |
                                     CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP);
        case CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
            return value(std::max<size_t>(limits.get<size_t>(name), 1));
        case CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS:
            return value(limits.get<cl_uint>(name));
        case CL_DEVICE_HALF_FP_CONFIG:
            return value(limits.get<cl_device_fp_config>(name));
        case CL_DEVICE_REFERENCE_COUNT:
        case CL_DEVICE_PREFERRED_INTEROP_USER_SYNC:
            return value<cl_uint>(1);

        // What it lacks.
        case CL_DEVICE_BUILT_IN_KERNELS:
        case CL_DEVICE_IL_VERSION:
            return text("");
        case CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION:
        case CL_DEVICE_ILS_WITH_VERSION:
        case CL_DEVICE_PARTITION_TYPE:
            return {};
        case CL_DEVICE_PARENT_DEVICE:
        case CL_DEVICE_PARTITION_PROPERTIES:
        case CL_DEVICE_PARTITION_AFFINITY_DOMAIN:
        case CL_DEVICE_SVM_CAPABILITIES:
        case CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES:
        case CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES:
        case CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE:
        case CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE:
            return value<uint64_t>(0);
        case CL_DEVICE_HOST_UNIFIED_MEMORY:
        case CL_DEVICE_PARTITION_MAX_SUB_DEVICES:
        case CL_DEVICE_IMAGE_PITCH_ALIGNMENT:
        case CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT:
        case CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE:
        case CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE:
        case CL_DEVICE_MAX_ON_DEVICE_QUEUES:
        case CL_DEVICE_MAX_ON_DEVICE_EVENTS:
        case CL_DEVICE_PIPE_SUPPORT:
        case CL_DEVICE_MAX_PIPE_ARGS:
        case CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS:
        case CL_DEVICE_PIPE_MAX_PACKET_SIZE:
        case CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT:
        case CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT:
        case CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT:
        case CL_DEVICE_MAX_NUM_SUB_GROUPS:
        case CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS:
        case CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT:
        case CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT:
        case CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT:
            return value<cl_uint>(0);

        default:
            Bytes host = name <= CL_DEVICE_PRINTF_BUFFER_SIZE ? host_property(name) : Bytes();
            require(!host.empty(), CL_INVALID_VALUE);
            return host;
    }
}

void check_platform(cl_platform_id platform) {
    require(platform == nullptr || platform == the_platform(), CL_INVALID_PLATFORM);
}

Bytes platform_info(cl_platform_id platform, cl_platform_info name) {
    check_platform(platform);
    switch (name) {
        case CL_PLATFORM_PROFILE:
            return text("FULL_PROFILE");
        case CL_PLATFORM_VERSION:
            return text(version_text);
        case CL_PLATFORM_NUMERIC_VERSION:
            return value(opencl_3_0);
        case CL_PLATFORM_NAME:
        case CL_PLATFORM_VENDOR:
        case CL_PLATFORM_ICD_SUFFIX_KHR:
            return text("VMCG");
        case CL_PLATFORM_EXTENSIONS:
            return text("cl_khr_icd");
        case CL_PLATFORM_EXTENSIONS_WITH_VERSION:
            return value(named("cl_khr_icd"));
        case CL_PLATFORM_HOST_TIMER_RESOLUTION:
            return value<cl_ulong>(0);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

// Lists `only` unless `check` throws.
template <typename Handle>
void list_one(Handle only, cl_uint room, Handle* list, cl_uint* count, const auto& check) {
    require(list != nullptr ? room != 0 : count != nullptr, CL_INVALID_VALUE);
    cl_uint unwanted = 0;
    cl_uint& found = count != nullptr ? *count : unwanted;
    found = 0;
    check();
    found = 1;
    if (list != nullptr) {
        *list = only;
    }
}

void list_platforms(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
    list_one(the_platform(), room, platforms, count,
             [] { require(Link::offered(), CL_PLATFORM_NOT_FOUND_KHR); });
}

void list_devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices,
                  cl_uint* count) {
    check_platform(platform);
    list_one(the_device(), room, devices, count, [&] { check_device_type(type); });
}

}  // namespace

cl_platform_id the_platform() {
    static _cl_platform_id platform;
    return &platform;
}

cl_device_id the_device() {
    static _cl_device_id device;
    return &device;
}

void check_devices(cl_uint count, const cl_device_id* devices) {
    require((count == 0) == (devices == nullptr), CL_INVALID_VALUE);
    std::for_each_n(devices, count, check_device);
}

void check_device_type(cl_device_type type) {
    constexpr cl_device_type known = 2 * CL_DEVICE_TYPE_CUSTOM - 1;
    require(type == CL_DEVICE_TYPE_ALL || (type != 0 && (type & ~known) == 0), CL_INVALID_DEVICE_TYPE);
    const Session* session = Session::latest() != nullptr ? Session::latest() : Session::working();
    require(session != nullptr && (type & (CL_DEVICE_TYPE_DEFAULT |
                                           session->limits().get<cl_device_type>(CL_DEVICE_TYPE))) != 0,
            CL_DEVICE_NOT_FOUND);
}

void add_platform_entries(cl_icd_dispatch& table) {
    table.clGetPlatformIDs = Entry<list_platforms>::plain;
    table.clGetPlatformInfo = Entry<platform_info>::query;
    table.clGetDeviceIDs = Entry<list_devices>::plain;
    table.clGetDeviceInfo = Entry<device_info>::query;
    table.clRetainDevice = table.clReleaseDevice = Entry<check_device>::plain;
    table.clUnloadCompiler = [] { return CL_SUCCESS; };  // only a hint
    table.clUnloadPlatformCompiler = Entry<check_platform>::plain;
}

}  // namespace vmcg::opencl
