import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** With the hbase-site.xml on its class path: `write` stores the numbers 1 to 100, and `read` adds them up. */
public final class Rows {
    private static final TableName TABLE = TableName.valueOf("numbers");
    private static final byte[] COLUMN = Bytes.toBytes("n");

    private Rows() {}

    public static void main(String[] actions) throws IOException {
        Configuration settings = HBaseConfiguration.create();
        // The master may still be starting, or a region moving.
        settings.setInt("hbase.client.pause", 20);
        settings.setInt("hbase.client.retries.number", 100);
        try (Connection connection = ConnectionFactory.createConnection(settings)) {
            for (String action : actions) {
                switch (action) {
                    case "write" -> write(connection);
                    case "read" -> read(connection);
                    default -> throw new IllegalArgumentException("expected write or read, found " + action);
                }
            }
        }
    }

    private static void write(Connection connection) throws IOException {
        try (Admin admin = connection.getAdmin()) {
            admin.createTable(TableDescriptorBuilder.newBuilder(TABLE)
                    .setColumnFamily(ColumnFamilyDescriptorBuilder.of(COLUMN))
                    .build());
        }
        List<Put> rows = new ArrayList<>();
        for (int number = 1; number <= 100; number++) {
            rows.add(new Put(Bytes.toBytes("row-" + number)).addColumn(COLUMN, COLUMN, Bytes.toBytes(number)));
        }
        try (Table table = connection.getTable(TABLE)) {
            table.put(rows);
        }
    }

    private static void read(Connection connection) throws IOException {
        int rows = 0;
        int sum = 0;
        try (Table table = connection.getTable(TABLE);
                ResultScanner scanner = table.getScanner(COLUMN)) {
            for (Result row : scanner) {
                rows++;
                sum += Bytes.toInt(row.getValue(COLUMN, COLUMN));
            }
        }
        System.out.println(rows + " rows add up to " + sum);
    }
}
