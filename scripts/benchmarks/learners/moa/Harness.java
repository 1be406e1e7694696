import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.BufferedInputStream;
import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;

/**
 * Times MOA's learners, test-then-train, on rows held in memory. Commands come one a line:
 * "load PATH" answers with the number of rows, and "run ROWS LEARNER" with the number of right
 * predictions and the CPU-seconds of this thread alone, so the JIT and the collector cost MOA nothing.
 */
public final class Harness {
    private InstancesHeader header;
    private Instance[] rows;

    public static void main(String[] arguments) throws Exception {
        Harness harness = new Harness();
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = commands.readLine()) != null; ) {
            String[] words = line.split(" ", 2);
            System.out.println(words[0].equals("load") ? harness.load(words[1]) : harness.run(words[1]));
        }
    }

    /** Big-endian: the numbers of rows and columns, each column's cardinality, then the doubles. */
    private String load(String path) throws IOException {
        try (DataInputStream file = new DataInputStream(new BufferedInputStream(new FileInputStream(path)))) {
            rows = new Instance[file.readInt()];
            int columns = file.readInt();
            List<Attribute> attributes = new ArrayList<>();
            for (int column = 0; column < columns; column++) {
                attributes.add(attribute("column" + column, file.readInt()));
            }
            header = new InstancesHeader(new Instances("stream", attributes, 0));
            header.setClassIndex(columns - 1);
            for (int row = 0; row < rows.length; row++) {
                double[] values = new double[columns];
                for (int column = 0; column < columns; column++) {
                    values[column] = file.readDouble();
                }
                rows[row] = new DenseInstance(1.0, values);
                rows[row].setDataset(header);
            }
        }
        System.gc();
        return String.valueOf(rows.length);
    }

    private static Attribute attribute(String name, int cardinality) {
        List<String> categories = new ArrayList<>();
        for (int code = 0; code < cardinality; code++) {
            categories.add("category" + code);
        }
        return cardinality == 0 ? new Attribute(name) : new Attribute(name, categories);
    }

    private String run(String request) throws Exception {
        String[] words = request.split(" ", 2);
        int count = Integer.parseInt(words[0]);
        Classifier learner = (Classifier) ClassOption.cliStringToObject(words[1], Classifier.class, null);
        learner.setModelContext(header);
        learner.prepareForUse();
        int right = 0;
        long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        for (int row = 0; row < count; row++) {
            if (Utils.maxIndex(learner.getVotesForInstance(rows[row])) == (int) rows[row].classValue()) {
                right++;
            }
            learner.trainOnInstance(rows[row]);
        }
        long nanoseconds = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start;
        return right + " " + nanoseconds / 1e9;
    }
}
