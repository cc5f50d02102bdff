//! HotSpot, the JVM of OpenJDK.

mod counters;
mod entries;
mod frames;
mod layout;
mod methods;
mod tables;

use bytemuck::Zeroable;
use hotspur_abi::arch::Processor;
use hotspur_abi::interpreters::{InterpretedFrame, WalkPlan};
use hotspur_binary::Inspector;
use hotspur_profile::{Function, Language};
use serde::{Deserialize, Serialize};

use self::layout::JavaLayout;
use self::methods::MethodReader;
use self::tables::{TableVariables, VARIABLES, VmTables};
use crate::interpreter::source::SourceCode;
use crate::interpreter::target::TargetReader;
use crate::interpreter::{Interpreter, Support};
use crate::{InterpreterFile, Runtime, RuntimeBuild};

pub struct Java;

impl Runtime for Java {
    /// `long app.Parser.parse(java.lang.String, int)`
    fn function(&self, label: &str) -> Option<Function> {
        let (_result_type, name) = label.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
        (name.contains('.') && !name.contains(' '))
            .then(|| Function { system_name: label.into(), ..Function::named(name) })
    }

    fn interpreter(&self, file: &Inspector) -> Option<InterpreterFile> {
        let (entry, _) = file.symbol("JNI_CreateJavaVM").zip(file.symbol("gHotSpotVMStructs"))?;
        let variables = VARIABLES.iter().map_while(|name| Some(file.symbol(&format!("gHotSpotVM{name}"))?.start));
        let support = match Vec::from_iter(variables).try_into() {
            Ok(variables) => Ok(Support::new(
                file,
                RuntimeBuild::Java(JavaBuild::InFile {
                    variables: TableVariables(variables),
                    is_arm: file.processor() == Processor::Aarch64,
                }),
                entry,
                Vec::new(),
            )),
            Err(_) => Err("it does not describe its structures".into()),
        };
        let title = version(file).map_or("Java".into(), |version| format!("Java {version}"));
        Some(InterpreterFile::new(Language::Java, title, support))
    }
}

/// From the text that a crash report starts with. A vendor's own version may come first, and Java 8 calls itself 1.8.
fn version(file: &Inspector) -> Option<String> {
    const BEFORE: &[u8] = b" JRE (";
    let constants = file.image.section(".rodata")?.data;
    let start = constants.windows(BEFORE.len()).take(16 << 20).position(|text| text == BEFORE)? + BEFORE.len();
    let text = String::from_utf8_lossy(&constants[start..constants.len().min(start + 256)]);
    let last = text.split_once("), built")?.0.rsplit('(').next()?;
    let version = last.split(|character: char| !character.is_ascii_digit() && !"._".contains(character)).next()?;
    Some(version.strip_prefix("1.").unwrap_or(version).to_owned()).filter(|version| !version.is_empty())
}

#[derive(Clone, Serialize, Deserialize)]
pub enum JavaBuild {
    InFile { variables: TableVariables, is_arm: bool },
    Running(Box<JavaLayout>),
}

impl Interpreter for JavaBuild {
    fn walker(&self) -> u64 {
        WalkPlan::HOTSPOT
    }

    fn plan(&self, _: u64) -> Option<WalkPlan> {
        Some(match self {
            Self::InFile { .. } => WalkPlan::zeroed(),
            Self::Running(layout) => WalkPlan { hotspot: layout.plan()?, ..WalkPlan::zeroed() },
        })
    }

    fn read(&self, bias: u64, frame: &InterpretedFrame, target: &TargetReader) -> Option<SourceCode> {
        self.read_sharing(bias, frame, target, target)
    }

    fn read_sharing(
        &self,
        _: u64,
        frame: &InterpretedFrame,
        target: &TargetReader,
        kept: &TargetReader,
    ) -> Option<SourceCode> {
        let Self::Running(layout) = self else { return None };
        MethodReader { layout, plan: layout.plan()?, target: kept }.frame(frame, target)
    }

    fn unloads(&self, target: &TargetReader) -> Option<u64> {
        let Self::Running(layout) = self else { return None };
        target.word_at(layout.unloaded_classes?, 0)
    }

    fn attached(&self, bias: u64, target: &TargetReader) -> Option<RuntimeBuild> {
        let Self::InFile { variables, is_arm } = self else { return Some(RuntimeBuild::Java(self.clone())) };
        let processor = if *is_arm { Processor::Aarch64 } else { Processor::X86_64 };
        Some(RuntimeBuild::Java(Self::Running(
            JavaLayout::of(&VmTables::read(variables, bias, target)?, processor, target)?.into(),
        )))
    }
}
