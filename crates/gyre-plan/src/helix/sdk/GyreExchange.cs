// Carries rows between a build and Gyre. It gives them no meaning.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Text;
using Microsoft.Build.Framework;
using Microsoft.Build.Utilities;

public class GyreExchange : Microsoft.Build.Utilities.Task
{
    public ITaskItem[] Rows { get; set; }
    public string Project { get; set; }
    public string Folder { get; set; }
    public string Tool { get; set; }
    public bool Waits { get; set; }
    [Output] public ITaskItem[] Replies { get; set; }

    public override bool Execute()
    {
        if (Folder == null)
        {
            return StartGyre();
        }
        var number = Directory.GetFiles(Folder).Length;
        File.WriteAllText(Path.Combine(Folder, $"{number:D8}-{Guid.NewGuid():N}"), Snapshot());
        if (!Waits)
        {
            return true;
        }
        using (var output = new StreamWriter(Console.OpenStandardOutput()))
        {
            output.Write("\n##gyre-waiting\n");
        }
        Replies = Read(new StreamReader(Console.OpenStandardInput()));
        // Nothing at all means that the jobs were not sent, so nothing more may run.
        return Replies.Length > 0;
    }

    bool StartGyre()
    {
        var file = Path.GetTempFileName();
        try
        {
            File.WriteAllText(file, Snapshot());
            var start = new ProcessStartInfo(Tool, $"helix-sdk hand-over \"{file}\"")
            {
                UseShellExecute = false,
                RedirectStandardOutput = true,
                RedirectStandardError = true,
                StandardOutputEncoding = Encoding.UTF8,
                StandardErrorEncoding = Encoding.UTF8,
            };
            using (var gyre = Process.Start(start))
            {
                gyre.ErrorDataReceived += (_, line) => Relay(line.Data ?? "");
                gyre.BeginErrorReadLine();
                Replies = Read(gyre.StandardOutput);
                gyre.WaitForExit();
                if (gyre.ExitCode != 0 && !Log.HasLoggedErrors)
                {
                    Log.LogError("Gyre exited with code {0}", gyre.ExitCode);
                }
            }
        }
        catch (System.ComponentModel.Win32Exception error)
        {
            Log.LogError("Cannot start {0}: {1}. Install the SDK again, or set GyreTool.", Tool, error.Message);
        }
        finally
        {
            File.Delete(file);
        }
        return !Log.HasLoggedErrors;
    }

    // Only marked lines can be errors, so that a test's name or output never fails the build by its looks.
    void Relay(string line)
    {
        if (line.StartsWith("##"))
        {
            Log.LogMessageFromText(line.Substring(2), MessageImportance.High);
        }
        else if (line != "")
        {
            Log.LogMessage(MessageImportance.High, "{0}", line);
        }
    }

    string Snapshot()
    {
        var text = new StringBuilder("_Project" + Field(Project.Replace("%", "%25")) + "\n");
        foreach (var global in ((IBuildEngine6)BuildEngine).GetGlobalProperties())
        {
            text.Append("_Global" + Field(global.Key) + Field(global.Value) + "\n");
        }
        foreach (ITaskItem2 row in Rows)
        {
            text.Append(row.GetMetadata("GyreType") + Field(row.EvaluatedIncludeEscaped));
            foreach (string name in row.CloneCustomMetadataEscaped().Keys)
            {
                if (name != "GyreType")
                {
                    text.Append(Field(name) + Field(row.GetMetadataValueEscaped(name)));
                }
            }
            text.Append('\n');
        }
        return text.ToString();
    }

    static string Field(string escaped) => "\t" + escaped.Replace("\t", "%09").Replace("\n", "%0A").Replace("\r", "%0D");

    static ITaskItem[] Read(TextReader reader)
    {
        var items = new List<ITaskItem>();
        for (string line; (line = reader.ReadLine()) != null;)
        {
            var fields = line.Split('\t');
            var item = new TaskItem(fields[1]);
            item.SetMetadata("GyreType", fields[0]);
            for (var name = 2; name + 1 < fields.Length; name += 2)
            {
                item.SetMetadata(fields[name], fields[name + 1]);
            }
            items.Add(item);
        }
        return items.ToArray();
    }
}
