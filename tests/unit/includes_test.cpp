// What the OpenCL ICD sends the worker in place of a program's #include lines.
#include "guest-frontend/opencl/includes.hpp"

#include <gtest/gtest.h>

namespace vmcg::opencl {
namespace {

const std::map<std::string, std::string> named{
    {"dir/a.h", "A"}, {"b.h", "B"}, {"self.h", "#include <self.h>"}};

// The name of the header that the source's last line includes, or nothing if that line is left alone.
std::string included(const std::string& source, const std::string& options = "") {
    const compute::Build build = gather_includes(source, options, named);
    if (build.headers.empty()) {
        EXPECT_EQ(build.code, source);
        return {};
    }
    EXPECT_NE(build.code.find("#include \"" + compute::header_name(0) + "\""), std::string::npos);
    const size_t start = build.headers[0].find('"') + 1;
    return build.headers[0].substr(start, build.headers[0].find('"', start) - start);
}

TEST(Includes, AnySpellingOfTheDirectiveIsFound) {
    EXPECT_EQ(included("#include \"b.h\""), "b.h");
    EXPECT_EQ(included("int x;\r\n\t # include<dir/a.h> // why\r\n"), "dir/a.h");
    EXPECT_EQ(included("#include \"not-anywhere.h\""), "");
    EXPECT_EQ(included("#include \"b.h"), "");
    EXPECT_EQ(included("#include"), "");
    EXPECT_EQ(included("#include \"/dev/zero\""), "");
}

TEST(Includes, AMacroMayNameTheFile) {
    EXPECT_EQ(included("#define H \"b.h\" // why\n#include H"), "b.h");
    EXPECT_EQ(included("#include M(DIR/a.h)", "-D Q(x)=#x -DM(x)=Q(x) -D DIR=dir"), "dir/a.h");
    EXPECT_EQ(included("#define H_2 <b.h>\n#define PICK(n) H_ ## n\n#include PICK(2)"), "b.h");
}

TEST(Includes, AMacroThatCannotBeToldIsLeftToTheCompiler) {
    EXPECT_EQ(included("#if X\n#define H <b.h>\n#else\n#define H <dir/a.h>\n#endif\n#include H"), "");
    EXPECT_EQ(included("#define H H H\n#include H"), "");
    EXPECT_EQ(included("#define F(x) F(x x)\n#include F(("), "");
}

TEST(Includes, AFileGoesOnceAndLinesKeepTheirNumbers) {
    const compute::Build build = gather_includes("#include <self.h>\n\n#include <self.h> /*\n*/", "", named);
    EXPECT_EQ(build.code, "#include \"vmcg-header-0.h\"\n\n#include \"vmcg-header-0.h\" /*\n*/");
    EXPECT_EQ(build.headers, std::vector<std::string>{"#line 1 \"self.h\"\n#include \"vmcg-header-0.h\""});
}

TEST(Includes, OnlyTheGuestsFoldersLeaveTheOptions) {
    EXPECT_EQ(gather_includes("", " -I \"/a b\" -w -I/c  -D X=\"1 2\" -DY", {}).options,
              "-w -D X=\"1 2\" -DY ");
}

}  // namespace
}  // namespace vmcg::opencl
