#include <filesystem>
#include <fstream>

#include "tests/opencl/rig.hpp"

namespace vmcg::test {
namespace {

namespace fs = std::filesystem;

class Programs : public OnDevice {
protected:
    // What the program's kernel `answer` writes.
    cl_uint answer_of(const cl::Program& program) {
        cl::Kernel kernel(program, "answer");
        const cl::Buffer buffer = buffer_of({0});
        kernel.setArg(0, buffer);
        queue.enqueueNDRangeKernel(kernel, cl::NullRange, 1, 1);
        return read(buffer)[0];
    }

    cl::Program through_binary(const cl::Program& program) const {
        return {context, {device}, program.getInfo<CL_PROGRAM_BINARIES>()};
    }

    cl::Program linked(std::vector<cl_program> inputs, const char* options = nullptr) const {
        cl_int status = 0;
        cl::Program program(clLinkProgram(context(), 0, nullptr, options, inputs.size(), inputs.data(),
                                          nullptr, nullptr, &status));
        EXPECT_EQ(status, CL_SUCCESS);
        return program;
    }
};

TEST_F(Programs, AFailedBuildHasALogAndTheNextWorks) {
    const cl::Program program(context, "kernel void answer(global uint* out) { *out = NUMBER; }");
    EXPECT_CL_ERROR(CL_BUILD_PROGRAM_FAILURE, program.build());
    EXPECT_EQ(program.getBuildInfo<CL_PROGRAM_BUILD_STATUS>(device), CL_BUILD_ERROR);
    EXPECT_NE(program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device).find("NUMBER"), std::string::npos);
    EXPECT_CL_ERROR(CL_INVALID_PROGRAM_EXECUTABLE, cl::Kernel(program, "answer"));
    EXPECT_CL_ERROR(CL_INVALID_BUILD_OPTIONS, program.build("--no-such-option"));
    program.build("-D NUMBER=42");
    EXPECT_EQ(program.getBuildInfo<CL_PROGRAM_BUILD_OPTIONS>(device), "-D NUMBER=42");
    EXPECT_EQ(answer_of(program), 42U);
}

TEST_F(Programs, ABinaryRunsAndADamagedOneIsRefused) {
    const cl::Program source = built("kernel void answer(global uint* out) { *out = 7; }");
    const cl::Program loaded = through_binary(source);
    loaded.build();
    EXPECT_EQ(answer_of(loaded), 7U);
    auto binaries = source.getInfo<CL_PROGRAM_BINARIES>();
    binaries[0][binaries[0].size() / 2] ^= 1;
    EXPECT_CL_ERROR(CL_INVALID_BINARY, cl::Program(context, {device}, binaries));
}

TEST_F(Programs, ObjectsHeadersAndALibraryLink) {
    const cl::Program header(context, "uint twice(uint x);\n#define NUMBER 21\n");
    const cl::Program user(context,
                           "#include \"my/header.h\"\n"
                           "kernel void answer(global uint* out) { *out = twice(NUMBER); }");
    const cl::Program helper(context, "uint twice(uint x) { return 2 * x; }");
    const char* name = "my/header.h";
    ASSERT_EQ(clCompileProgram(user(), 0, nullptr, "", 1, &header(), &name, nullptr, nullptr), CL_SUCCESS);
    helper.compile();
    const cl::Program library = linked({helper()}, "-create-library");
    EXPECT_EQ(library.getBuildInfo<CL_PROGRAM_BINARY_TYPE>(device), cl_uint{CL_PROGRAM_BINARY_TYPE_LIBRARY});
    EXPECT_EQ(answer_of(linked({user(), library()})), 42U);
    EXPECT_EQ(answer_of(linked({through_binary(user)(), helper()}, "")), 42U);
}

// The folder is closed to other users, and so to a worker that has a uid of its own.
TEST_F(Programs, IncludedFilesAreTheGuests) {
    std::string folder = fs::temp_directory_path() / "vmcg test-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    fs::create_directory(folder + "/inner");
    std::ofstream(folder + "/inner/first.h") << "#pragma once\n#include \"second.h\"\n";
    std::ofstream(folder + "/inner/second.h") << "#include <inner/first.h>\n#define FORTY 40\n";
    std::ofstream(folder + "/third.h") << "#define TWO 2";
    std::ofstream(folder + "/broken.h") << "\n\nnonsense;\n";
    const std::string options = "-I \"" + folder + "\" -D NAME=third";
    EXPECT_EQ(answer_of(built("#include <inner/first.h>\n#define QUOTE(x) #x\n#define FILE(x) QUOTE(x.h)\n"
                              "#include FILE(NAME)\n"
                              "kernel void answer(global uint* out) { *out = FORTY + TWO; }",
                              options)),
              42U);
    const cl::Program broken(context, "#include \"broken.h\"");
    EXPECT_CL_ERROR(CL_BUILD_PROGRAM_FAILURE, broken.build(options.c_str()));
    const std::string log = broken.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device);
    EXPECT_NE(log.find("broken.h:3"), std::string::npos) << log;
    fs::remove_all(folder);
}

TEST_F(Programs, PrintfReachesThisProcess) {
    const cl::Kernel kernel(built(R"(kernel void say() { printf("item %d\n", (int)get_global_id(0)); })"),
                            "say");
    testing::internal::CaptureStdout();
    queue.enqueueNDRangeKernel(kernel, 41, 1, 1);
    queue.enqueueNDRangeKernel(kernel, 42, 1, 1);
    queue.finish();
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "item 41\nitem 42\n");
}

TEST_F(Programs, EachKindOfArgumentArrivesAndNoOtherIsTaken) {
    cl::Kernel kernel(built(R"(
        typedef struct { uint a; ulong b; } Pair;
        kernel void each(global uint* out, constant uint* null, local uint* scratch, Pair pair, uint3 three,
                        read_only image2d_t image, sampler_t sampler) {
            scratch[1] = pair.a + pair.b;
            out[0] = scratch[1];
            out[1] = three.z + (null == 0);
            out[2] = read_imageui(image, sampler, (int2)(9, 0)).x;
        })"),
                      "each");
    const struct {
        cl_uint a;
        cl_ulong b;
    } pair{30, 12};
    Words pixels{5, 6};
    const cl::Buffer out = buffer_of(Words(3));
    const cl::ImageFormat format(CL_RGBA, CL_UNSIGNED_INT8);
    const cl::Image2D image(context, CL_MEM_COPY_HOST_PTR, format, 2, 1, 0, pixels.data());
    const cl::Sampler sampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST);
    const auto run = [&](const cl::NDRange& global, const cl::NDRange& local) {
        queue.enqueueNDRangeKernel(kernel, cl::NullRange, global, local);
    };
    EXPECT_CL_ERROR(CL_INVALID_KERNEL_ARGS, run(1, 1));
    kernel.setArg(0, out);
    kernel.setArg(1, sizeof(cl_mem), nullptr);
    kernel.setArg(2, cl::Local(1 << 30));
    kernel.setArg(3, pair);
    kernel.setArg(4, cl_uint3{{1, 2, 3}});
    kernel.setArg(5, image);
    kernel.setArg(6, sampler);
    EXPECT_CL_ERROR(CL_OUT_OF_RESOURCES, run(1, 1));
    kernel.setArg(2, cl::Local(8));

    EXPECT_CL_ERROR(CL_INVALID_MEM_OBJECT, kernel.setArg(0, cl_ulong{0x1234}));
    EXPECT_CL_ERROR(CL_INVALID_MEM_OBJECT, kernel.setArg(0, image));
    EXPECT_CL_ERROR(CL_INVALID_MEM_OBJECT, kernel.setArg(5, out));
    EXPECT_CL_ERROR(CL_INVALID_ARG_VALUE,
                    kernel.setArg(5, cl::Image2D(context, CL_MEM_WRITE_ONLY, format, 1, 1)));
    EXPECT_CL_ERROR(CL_INVALID_ARG_VALUE, kernel.setArg(2, out));
    EXPECT_CL_ERROR(CL_INVALID_ARG_SIZE, kernel.setArg(4, cl_uint{}));
    EXPECT_CL_ERROR(CL_INVALID_SAMPLER, kernel.setArg(6, out));
    EXPECT_CL_ERROR(CL_INVALID_ARG_INDEX, kernel.setArg(7, out));
    EXPECT_CL_ERROR(CL_INVALID_WORK_GROUP_SIZE, run(3, 2));
    run(1, 1);
    EXPECT_EQ(read(out), (Words{42, 4, 6}));
}

}  // namespace
}  // namespace vmcg::test
