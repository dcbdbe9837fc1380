// What the OpenCL ICD and the worker say to each other. wire.hpp makes the bytes from this.
//
// The ICD keeps contexts, queues, events and kernel arguments to itself, and sends a command only once
// all that it waits for has been sent. So to the worker a client is one in-order queue, in which nothing
// is ever blocked, and a table of objects that never change: each is wholly described by the message
// that made it, and by its bytes if it is memory.
//
// A Call is done at once, or on a thread of its own if it is slow, and gets an Answer with its number.
// Commands run in order under the lease, and each gets a Done, in order. A status is OpenCL's error code,
// and other values with cl_ in their comments are OpenCL's too. The client chooses its objects' ids.
#pragma once

#include "common/compute/wire.hpp"

namespace vmcg::compute {

using Id = uint32_t;  // 0 names nothing
using Size3 = std::array<uint64_t, 3>;

// Limits for each client.
inline constexpr size_t max_objects = 65536;
inline constexpr size_t max_slow_calls = 64;           // unanswered
inline constexpr size_t max_commands = 1024;           // without their Done
inline constexpr size_t max_command_bytes = 8U << 20;  // of data that those carry or will return
inline constexpr size_t max_inline_bytes = 64U << 10;  // of one Read or Write
inline constexpr size_t max_printed_bytes = 1U << 20;  // by one launch
inline constexpr size_t max_source_bytes = 60U << 20;  // of a Build, with its headers and options

// Calls

struct Property {
    uint32_t name;  // cl_device_info
    Bytes value;
    VMCG_FIELDS(name, value)
};
struct ImageFormats {
    uint32_t type;    // cl_mem_object_type
    uint64_t access;  // cl_mem_flags
    Bytes formats;    // an array of cl_image_format
    VMCG_FIELDS(type, access, formats)
};
struct DeviceDescription {
    std::vector<Property> properties;
    std::vector<ImageFormats> images;
    VMCG_FIELDS(properties, images)
};
// Answered with a DeviceDescription.
struct Describe {
    VMCG_FIELDS()
};

// Its answer wakes the client's threads that are waiting.
struct Ping {
    VMCG_FIELDS()
};

struct CreateMemory {
    Id id;
    uint32_t type;    // cl_mem_object_type
    uint64_t access;  // cl_mem_flags: that of kernels only
    Size3 extent;     // a buffer's bytes, or an image's pixels with its layers as the last dimension
    uint32_t channel_order;
    uint32_t channel_type;
    Id parent;        // of a sub-buffer, or the buffer under an image
    uint64_t offset;  // of a sub-buffer
    VMCG_FIELDS(id, type, access, extent, channel_order, channel_type, parent, offset)
};

struct CreateSampler {
    Id id;
    uint32_t normalized;
    uint32_t addressing;
    uint32_t filter;
    VMCG_FIELDS(id, normalized, addressing, filter)
};

enum class ArgKind : uint8_t { value, buffer, image, sampler, local };
struct Parameter {
    ArgKind kind;
    uint32_t least_bytes;  // of a value
    uint32_t most_bytes;
    uint32_t address_qualifier;
    uint32_t access_qualifier;
    uint64_t type_qualifier;
    Bytes type_name;
    Bytes name;
    VMCG_FIELDS(kind, least_bytes, most_bytes, address_qualifier, access_qualifier, type_qualifier, type_name,
                name)
};
struct KernelDescription {
    Bytes name;
    Bytes attributes;
    uint64_t group_size;
    uint64_t group_multiple;
    Size3 required_group;
    uint64_t local_bytes;  // without its arguments
    uint64_t private_bytes;
    std::vector<Parameter> parameters;
    VMCG_FIELDS(name, attributes, group_size, group_multiple, required_group, local_bytes, private_bytes,
                parameters)
};
struct Built {
    Bytes log;
    uint32_t binary_type;  // cl_program_binary_type
    std::vector<KernelDescription> kernels;
    VMCG_FIELDS(log, binary_type, kernels)
};
// Answered with a Built, even if it fails. It makes a program only if it succeeds.
struct Build {
    enum class Step : uint8_t { load_binary, build_binary, build_source, compile, link };
    Id id;
    Step step;
    Bytes code;                  // source, or what FetchBinary gave
    std::vector<Bytes> headers;  // the source includes these by header_name()
    std::vector<Id> inputs;      // to link
    Bytes options;
    VMCG_FIELDS(id, step, code, headers, inputs, options)
};
inline std::string header_name(size_t index) {
    return "vmcg-header-" + std::to_string(index) + ".h";
}

// Answered with the bytes.
struct FetchBinary {
    Id program;
    VMCG_FIELDS(program)
};

struct Call {
    uint32_t number;
    std::variant<Describe, Ping, CreateMemory, CreateSampler, Build, FetchBinary> what;
    VMCG_FIELDS(number, what)
};

// Has no answer. Commands and objects that use the object keep it alive.
struct Release {
    Id id;
    VMCG_FIELDS(id)
};

// Commands

// The corner of a box. In an image it is in pixels and has no pitches. In a buffer it is {byte, 0, 0}.
// A command's region is in pixels if it touches an image, else in bytes.
struct Place {
    Id memory;
    Size3 origin;
    uint64_t row_pitch;
    uint64_t slice_pitch;
    VMCG_FIELDS(memory, origin, row_pitch, slice_pitch)
};

struct Argument {
    ArgKind kind;
    uint64_t number;  // an object's id, 0 for a null buffer, or the bytes of local memory
    Bytes value;
    VMCG_FIELDS(kind, number, value)
};
// Its Done has what the kernel printed.
struct Launch {
    Id program;
    uint32_t kernel;  // an index in Built::kernels
    uint32_t dimensions;
    Size3 offset;
    Size3 global;
    Size3 local;  // zeroes leave it to the driver
    std::vector<Argument> arguments;
    VMCG_FIELDS(program, kernel, dimensions, offset, global, local, arguments)
};
// Its Done has the bytes. Here and below, they are packed with no gaps between rows.
struct Read {
    Place from;
    Size3 region;
    VMCG_FIELDS(from, region)
};
struct Write {
    Place to;
    Size3 region;
    Bytes data;
    VMCG_FIELDS(to, region, data)
};
struct Copy {
    Place from;
    Place to;
    Size3 region;
    VMCG_FIELDS(from, to, region)
};
struct Fill {
    Place to;
    Size3 region;
    Bytes pattern;
    VMCG_FIELDS(to, region, pattern)
};
// A transfer of any size. From its Done until CloseTransfer is sent, PUT or GET requests reach its bytes.
// A client has one at a time, and closes it even if it failed.
struct OpenTransfer {
    Place place;
    Size3 region;
    uint8_t writes;
    VMCG_FIELDS(place, region, writes)
};
struct CloseTransfer {
    VMCG_FIELDS()
};
struct Marker {
    VMCG_FIELDS()
};
using Command = std::variant<Marker, Launch, Read, Write, Copy, Fill, OpenTransfer, CloseTransfer>;

using Message = std::variant<Call, Release, Command>;

// Replies

struct Answer {
    uint32_t number;
    int32_t status;
    Bytes body;
    VMCG_FIELDS(number, status, body)
};
struct Done {
    int32_t status;
    std::array<uint64_t, 4> times_ns;  // queued, submitted, started and ended, on the device's clock
    Bytes data;
    VMCG_FIELDS(status, times_ns, data)
};
using Reply = std::variant<Answer, Done>;

}  // namespace vmcg::compute
