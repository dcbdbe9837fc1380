// Builds programs, and learns the kind of every kernel's parameters, by which each launch is checked.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "dom0-mediator/engines/compute/objects.hpp"

namespace vmcg::compute {
namespace {

constexpr size_t max_log_bytes = 1U << 20;

// What guests get as a program's binary. Drivers need not say what a binary's parameters are, and some
// abort on one that is damaged. So this carries the former, and is preceded by a checksum.
struct Binary {
    uint8_t prints;
    std::vector<KernelDescription> kernels;
    Bytes code;
    VMCG_FIELDS(prints, kernels, code)
};

Bytes checksum(std::string_view bytes) {
    return "VMCG" + encode(std::hash<std::string_view>()(bytes));
}

Binary unpack(std::string_view bytes) {
    const size_t header = checksum({}).size();
    require(bytes.size() > header && bytes.starts_with(checksum(bytes.substr(header))), CL_INVALID_BINARY);
    try {
        return decode<Binary>(bytes.substr(header));
    } catch (const Malformed&) {
        throw Refused{CL_INVALID_BINARY};
    }
}

class HeaderFolder {
public:
    explicit HeaderFolder(const std::vector<Bytes>& headers) {
        if (headers.empty()) {
            return;
        }
        std::error_code ignored;
        std::string folder = std::filesystem::temp_directory_path(ignored) / "headers-XXXXXX";
        require(mkdtemp(folder.data()) != nullptr, CL_OUT_OF_RESOURCES);
        path_ = folder;
        for (size_t index = 0; index < headers.size(); ++index) {
            std::ofstream(path_ / header_name(index))
                << headers[index];  // The log names one that is missing.
        }
    }
    HeaderFolder(const HeaderFolder&) = delete;
    HeaderFolder& operator=(const HeaderFolder&) = delete;
    ~HeaderFolder() {
        if (std::error_code ignored; !path_.empty()) {
            std::filesystem::remove_all(path_, ignored);
        }
    }

    std::string option() const { return path_.empty() ? "" : " -I" + path_.native(); }

private:
    std::filesystem::path path_;
};

// No query gives a value's size, but the driver refuses the wrong ones.
void find_size(const Host& host, cl_kernel kernel, cl_uint index, Parameter& parameter) {
    const auto most = static_cast<uint32_t>(
        std::min<size_t>(host.limits.get<size_t>(CL_DEVICE_MAX_PARAMETER_SIZE), max_inline_bytes));
    const Bytes zeroes(2 * size_t{most}, '\0');
    const auto takes = [&](uint32_t bytes) {
        return clSetKernelArg(kernel, index, bytes, zeroes.data()) == CL_SUCCESS;
    };
    uint32_t least = 1;
    while (least < most && !takes(least)) {
        ++least;
    }
    const uint32_t padded = least / 3 * 4;  // A vector of three is as large as one of four.
    parameter.least_bytes = least;
    parameter.most_bytes = least == 1 && takes(2) ? most : least % 3 == 0 && takes(padded) ? padded : least;
}

std::optional<Parameter> describe_parameter(const Host& host, cl_kernel kernel, cl_uint index) {
    Parameter parameter{
        .address_qualifier =
            query<cl_uint>(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER),
        .access_qualifier = query<cl_uint>(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER),
        .type_qualifier = query<cl_ulong>(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER),
        .type_name = query_text(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME),
        .name = query_text(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_NAME)};
    if (parameter.address_qualifier == 0 || parameter.access_qualifier == 0) {
        return std::nullopt;
    }
    if (parameter.access_qualifier != CL_KERNEL_ARG_ACCESS_NONE && !parameter.type_name.ends_with('*')) {
        parameter.kind = ArgKind::image;
    } else if (parameter.type_name == "sampler_t") {
        parameter.kind = ArgKind::sampler;
    } else if (parameter.address_qualifier == CL_KERNEL_ARG_ADDRESS_LOCAL) {
        parameter.kind = ArgKind::local;
    } else if (parameter.address_qualifier != CL_KERNEL_ARG_ADDRESS_PRIVATE) {
        parameter.kind = ArgKind::buffer;
    } else {
        find_size(host, kernel, index, parameter);
    }
    return parameter;
}

KernelDescription describe_kernel(const Host& host, cl_kernel kernel,
                                  const std::vector<KernelDescription>& stored) {
    const auto size = [&](cl_kernel_work_group_info name) {
        return query<uint64_t>(clGetKernelWorkGroupInfo, kernel, host.device, name);
    };
    KernelDescription description{
        .name = query_text(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME),
        .attributes = query_text(clGetKernelInfo, kernel, CL_KERNEL_ATTRIBUTES),
        .group_size = size(CL_KERNEL_WORK_GROUP_SIZE),
        .group_multiple = size(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
        .required_group =
            query<Size3>(clGetKernelWorkGroupInfo, kernel, host.device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE),
        .local_bytes = size(CL_KERNEL_LOCAL_MEM_SIZE),
        .private_bytes = size(CL_KERNEL_PRIVATE_MEM_SIZE)};
    const auto count = query<cl_uint>(clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS);
    const auto known = std::ranges::find(stored, description.name, &KernelDescription::name);
    for (cl_uint index = 0; index < count; ++index) {
        std::optional<Parameter> parameter = describe_parameter(host, kernel, index);
        require(parameter || (known != stored.end() && known->parameters.size() == count),
                CL_INVALID_KERNEL_DEFINITION);
        description.parameters.push_back(parameter ? *parameter : known->parameters[index]);
    }
    return description;
}

void make_kernels(Program& program, const Host& host, const std::vector<KernelDescription>& stored) {
    cl_uint count = 0;
    check(clCreateKernelsInProgram(program.handle.get(), 0, nullptr, &count));
    require(count <= max_vector_elements, CL_OUT_OF_RESOURCES);
    std::vector<cl_kernel> handles(count);
    program.kernels.resize(count);
    if (count != 0) {
        check(clCreateKernelsInProgram(program.handle.get(), count, handles.data(), nullptr));
    }
    for (size_t index = 0; index < count; ++index) {
        program.kernels[index].handle.reset(handles[index]);
    }
    for (cl_kernel kernel : handles) {
        program.built.kernels.push_back(describe_kernel(host, kernel, stored));
    }
}

cl_int from_source(Program& program, cl_device_id device, cl_context context) {
    const Build& recipe = program.recipe;
    const auto prints = [](const Bytes& text) { return text.find("printf") != Bytes::npos; };
    program.prints =
        prints(recipe.code) || prints(recipe.options) || std::ranges::any_of(recipe.headers, prints);
    const char* source = recipe.code.c_str();
    program.handle.reset(create(clCreateProgramWithSource, context, 1, &source, nullptr));
    const HeaderFolder headers(recipe.headers);
    const std::string options = "-cl-kernel-arg-info" + headers.option() + " " + recipe.options;
    return recipe.step == Build::Step::compile
               ? clCompileProgram(program.handle.get(), 1, &device, options.c_str(), 0, nullptr, nullptr,
                                  nullptr, nullptr)
               : clBuildProgram(program.handle.get(), 1, &device, options.c_str(), nullptr, nullptr);
}

cl_int from_binary(Program& program, const Binary& binary, cl_device_id device, cl_context context) {
    const size_t size = binary.code.size();
    const auto* code = reinterpret_cast<const unsigned char*>(binary.code.data());
    program.prints = binary.prints != 0;
    program.handle.reset(create(clCreateProgramWithBinary, context, 1, &device, &size, &code, nullptr));
    return program.recipe.step == Build::Step::load_binary
               ? CL_SUCCESS
               : clBuildProgram(program.handle.get(), 1, &device, program.recipe.options.c_str(), nullptr,
                                nullptr);
}

cl_int from_inputs(Program& program, cl_device_id device, cl_context context) {
    std::vector<cl_program> handles;
    for (const auto& input : program.inputs) {
        handles.push_back(input->handle.get());
        program.prints = program.prints || input->prints;
    }
    cl_int status = CL_SUCCESS;
    // Given any options at all, PoCL hides the kernels' parameters unless this is among them. It is no link
    // option, so other drivers are spared it.
    std::string options = program.recipe.options;
    if (query_text(clGetDeviceInfo, device, CL_DEVICE_VERSION).find("PoCL") != Bytes::npos) {
        options += " -cl-kernel-arg-info";
    }
    program.handle.reset(clLinkProgram(context, 1, &device, options.c_str(), handles.size(), handles.data(),
                                       nullptr, nullptr, &status));
    return status;
}

}  // namespace

cl_int Program::build(const Host& host, cl_context context) {
    using enum Build::Step;
    require(recipe.step <= link, CL_INVALID_VALUE);
    const bool is_binary = recipe.step == load_binary || recipe.step == build_binary;
    const Binary stored = is_binary ? unpack(recipe.code) : Binary{};
    const cl_int status = is_binary             ? from_binary(*this, stored, host.device, context)
                          : recipe.step == link ? from_inputs(*this, host.device, context)
                                                : from_source(*this, host.device, context);
    if (!handle) {
        return status;
    }
    if (recipe.step != load_binary) {
        built.log = query_text(clGetProgramBuildInfo, handle.get(), host.device, CL_PROGRAM_BUILD_LOG)
                        .substr(0, max_log_bytes);
    }
    if (status == CL_SUCCESS) {
        built.binary_type =
            query<cl_uint>(clGetProgramBuildInfo, handle.get(), host.device, CL_PROGRAM_BINARY_TYPE);
        if (built.binary_type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE && recipe.step != load_binary) {
            make_kernels(*this, host, stored.kernels);
        }
    }
    return status;
}

Bytes Program::binary() const {
    Binary whole{prints, built.kernels,
                 Bytes(query<size_t>(clGetProgramInfo, handle.get(), CL_PROGRAM_BINARY_SIZES), '\0')};
    char* code = whole.code.data();
    check(clGetProgramInfo(handle.get(), CL_PROGRAM_BINARIES, sizeof(code), &code, nullptr));
    const Bytes bytes = encode(whole);
    return checksum(bytes) + bytes;
}

}  // namespace vmcg::compute
