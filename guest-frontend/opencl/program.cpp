// Programs. Building one blocks its caller, and no other thread.
#include "guest-frontend/opencl/entry.hpp"
#include "guest-frontend/opencl/includes.hpp"

namespace vmcg::opencl {
namespace {

using Notify = void (*)(cl_program, void*);
using Origin = Program::Origin;

std::shared_ptr<Program> new_program(Context& context, Origin origin) {
    auto program = std::make_shared<Program>();
    program->context = context.shared_from_this();
    program->origin = origin;
    return program;
}

// Has the worker follow the recipe, and gives the program the outcome.
cl_int follow(Program& program, Build recipe) {
    Session& session = program.context->session;
    size_t bytes = recipe.code.size() + recipe.options.size();
    for (const Bytes& header : recipe.headers) {
        bytes += header.size();
    }
    require(bytes <= max_source_bytes && recipe.inputs.size() <= max_vector_elements, CL_OUT_OF_RESOURCES);
    require(!session.lost(), lost_status);
    auto remote = std::make_shared<Remote>(session);
    recipe.id = remote->id();
    program.status = CL_BUILD_IN_PROGRESS;
    Answer answer{.status = lost_status};
    try {
        answer = session.call(std::move(recipe));
    } catch (const Refused&) {  // That is the status that it has already.
    }
    program.status = answer.status == CL_SUCCESS ? CL_BUILD_SUCCESS : CL_BUILD_ERROR;
    program.built = answer.body.empty() ? Built{} : decode<Built>(answer.body);
    program.remote = answer.status == CL_SUCCESS ? std::move(remote) : nullptr;
    program.binary.clear();
    return answer.status;
}

std::shared_ptr<Program> from_source(Context& context, cl_uint count, const char** strings,
                                     const size_t* lengths) {
    require(count != 0 && strings != nullptr, CL_INVALID_VALUE);
    auto program = new_program(context, Origin::source);
    for (cl_uint index = 0; index < count; ++index) {
        require(strings[index] != nullptr, CL_INVALID_VALUE);
        const size_t most = lengths != nullptr && lengths[index] != 0 ? lengths[index] : PTRDIFF_MAX;
        program->code.append(strings[index], strnlen(strings[index], most));
    }
    return program;
}

std::shared_ptr<Program> from_binary(Context& context, cl_uint count, const cl_device_id* devices,
                                     const size_t* lengths, const unsigned char** binaries,
                                     cl_int* statuses) {
    require(count != 0 && lengths != nullptr && binaries != nullptr, CL_INVALID_VALUE);
    check_devices(count, devices);
    require(count == 1, CL_INVALID_DEVICE);
    auto program = new_program(context, Origin::binary);
    cl_int status = CL_INVALID_VALUE;
    if (lengths[0] != 0 && binaries[0] != nullptr) {
        program->code.assign(reinterpret_cast<const char*>(binaries[0]), lengths[0]);
        status = follow(*program, {.step = Build::Step::load_binary, .code = program->code});
    }
    report(status, statuses);
    check(status);
    program->status = CL_BUILD_NONE;
    return program;
}

void prepare(Program& program, cl_uint count, const cl_device_id* devices, const char* options, Notify notify,
             void* data) {
    require(notify != nullptr || data == nullptr, CL_INVALID_VALUE);
    check_devices(count, devices);
    require(program.kernel_count == 0 && program.status != CL_BUILD_IN_PROGRESS, CL_INVALID_OPERATION);
    program.options = options != nullptr ? options : "";
    program.has_argument_info = program.options.find("-cl-kernel-arg-info") != std::string::npos;
}

void conclude(Program& program, cl_int status, Notify notify, void* data) {
    if (notify != nullptr) {
        call_back(notify, program.handle(), data)();
    }
    check(status);
}

void build(Program& program, cl_uint count, const cl_device_id* devices, const char* options, Notify notify,
           void* data) {
    require(program.origin != Origin::link, CL_INVALID_OPERATION);
    prepare(program, count, devices, options, notify, data);
    const bool is_source = program.origin == Origin::source;
    Build recipe = gather_includes(is_source ? program.code : "", program.options, {});
    recipe.step = is_source ? Build::Step::build_source : Build::Step::build_binary;
    if (!is_source) {
        recipe.code = program.code;
    }
    conclude(program, follow(program, std::move(recipe)), notify, data);
}

void compile(Program& program, cl_uint count, const cl_device_id* devices, const char* options,
             cl_uint header_count, const cl_program* headers, const char** header_names, Notify notify,
             void* data) {
    require((header_count == 0) == (headers == nullptr) && (header_count == 0) == (header_names == nullptr),
            CL_INVALID_VALUE);
    std::map<std::string, std::string> named;
    for (cl_uint index = 0; index < header_count; ++index) {
        const Program& header = Program::from(headers[index]);
        require(header_names[index] != nullptr, CL_INVALID_VALUE);
        require(header.origin == Origin::source, CL_INVALID_OPERATION);
        named.try_emplace(header_names[index], header.code);
    }
    require(program.origin == Origin::source, CL_INVALID_OPERATION);
    prepare(program, count, devices, options, notify, data);
    Build recipe = gather_includes(program.code, program.options, named);
    recipe.step = Build::Step::compile;
    conclude(program, follow(program, std::move(recipe)), notify, data);
}

// A link that fails still gives a program, for its log.
cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                        cl_uint input_count, const cl_program* inputs, Notify notify, void* data,
                        cl_int* status) {
    cl_program handle = nullptr;
    const auto body = [&] {
        const auto program = new_program(Context::from(context), Origin::link);
        require(input_count != 0 && inputs != nullptr, CL_INVALID_VALUE);
        prepare(*program, count, devices, options, notify, data);
        Build recipe{.step = Build::Step::link, .options = program->options};
        for (cl_uint index = 0; index < input_count; ++index) {
            const Program& input = Program::from(inputs[index]);
            require(input.context == program->context, CL_INVALID_PROGRAM);
            require(input.remote && input.status != CL_BUILD_IN_PROGRESS &&
                        input.built.binary_type != CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
                    CL_INVALID_OPERATION);
            recipe.inputs.push_back(input.remote->id());
            program->has_argument_info = program->has_argument_info || input.has_argument_info;
        }
        const cl_int outcome = follow(*program, std::move(recipe));
        require(outcome == CL_SUCCESS || outcome == CL_LINK_PROGRAM_FAILURE, outcome);
        handle = program->hand_out();
        conclude(*program, outcome, notify, data);
    };
    report(guarded(body), status);
    return handle;
}

const Bytes& binary_of(Program& program) {
    if (program.origin == Origin::binary) {
        return program.code;
    }
    if (const auto remote = program.remote; remote && program.binary.empty()) {
        Answer answer = program.context->session.call(FetchBinary{remote->id()});
        check(answer.status);
        program.binary = std::move(answer.body);
    }
    return program.binary;
}

Bytes program_info(Program& program, cl_program_info name) {
    std::string names;
    switch (name) {
        case CL_PROGRAM_REFERENCE_COUNT:
            return value(program.references());
        case CL_PROGRAM_CONTEXT:
            return value(program.context->handle());
        case CL_PROGRAM_NUM_DEVICES:
            return value<cl_uint>(1);
        case CL_PROGRAM_DEVICES:
            return value(the_device());
        case CL_PROGRAM_SOURCE:
            return text(program.origin == Origin::source ? program.code : "");
        case CL_PROGRAM_IL:
            return {};
        case CL_PROGRAM_BINARY_SIZES:
            return value(binary_of(program).size());
        case CL_PROGRAM_NUM_KERNELS:
            require(program.executable(), CL_INVALID_PROGRAM_EXECUTABLE);
            return value(program.built.kernels.size());
        case CL_PROGRAM_KERNEL_NAMES:
            require(program.executable(), CL_INVALID_PROGRAM_EXECUTABLE);
            for (const KernelDescription& kernel : program.built.kernels) {
                names += (names.empty() ? "" : ";") + kernel.name;
            }
            return text(names);
        case CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT:
        case CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT:
            return value<cl_bool>(CL_FALSE);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

// The value of CL_PROGRAM_BINARIES is an address that the program supplies.
void query_program(Program& program, cl_program_info name, size_t room, void* out, size_t* size) {
    if (name != CL_PROGRAM_BINARIES) {
        return give(program_info(program, name), room, out, size);
    }
    require(out == nullptr || room >= sizeof(char*), CL_INVALID_VALUE);
    if (char* address = out != nullptr ? *static_cast<char**>(out) : nullptr) {
        binary_of(program).copy(address, Bytes::npos);
    }
    give(value<char*>(nullptr), 0, nullptr, size);
}

Bytes build_info(Program& program, cl_device_id device, cl_program_build_info name) {
    check_devices(1, &device);
    switch (name) {
        case CL_PROGRAM_BUILD_STATUS:
            return value(program.status);
        case CL_PROGRAM_BUILD_OPTIONS:
            return text(program.options);
        case CL_PROGRAM_BUILD_LOG:
            return text(program.built.log);
        case CL_PROGRAM_BINARY_TYPE:
            return value(program.built.binary_type);
        case CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE:
            return value<size_t>(0);
        default:
            throw Refused{CL_INVALID_VALUE};
    }
}

}  // namespace

void add_program_entries(cl_icd_dispatch& table) {
    table.clCreateProgramWithSource = Entry<from_source>::creator;
    table.clCreateProgramWithBinary = Entry<from_binary>::creator;
    table.clRetainProgram = Entry<Program::retain>::plain;
    table.clReleaseProgram = Entry<Program::release>::plain;
    table.clBuildProgram = Entry<build>::plain;
    table.clCompileProgram = Entry<compile>::plain;
    table.clLinkProgram = link_program;
    table.clGetProgramInfo = Entry<query_program>::plain;
    table.clGetProgramBuildInfo = Entry<build_info>::query;
}

}  // namespace vmcg::opencl
